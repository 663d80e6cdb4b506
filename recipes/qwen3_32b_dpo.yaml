# DPO on every weight of Qwen3-32B, on UltraFeedback's pairs.
meta:
  project: mindx
  run_name: qwen3_32b_dpo
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-32B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrafeedback_binarized
  split: train_prefs
  packing: false
  seq_len: 4096
train:
  backend: axolotl
  method:
    kind: dpo
  optimizer:
    lr: 5.0e-7
  schedule:
    warmup_ratio: 0.1
    epochs: 1
  batch:
    per_device: 1
    grad_accum: 8
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
