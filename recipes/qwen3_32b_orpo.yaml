# ORPO on every weight of Qwen3-32B, on UltraFeedback's pairs. It needs no reference model.
meta:
  project: mindx
  run_name: qwen3_32b_orpo
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-32B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrafeedback_binarized
  split: train_prefs
  seq_len: 4096
train:
  backend: axolotl
  method:
    kind: orpo
  optimizer:
    lr: 5.0e-6
  schedule:
    epochs: 1
  batch:
    per_device: 1
    grad_accum: 8
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
