# Every weight of Qwen3-8B, on one MI300X, on UltraChat.
meta:
  project: mindx
  run_name: qwen3_8b_sft_full
model:
  name: Qwen/Qwen3-8B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrachat_200k
  split: train_sft
  seq_len: 4096
train:
  backend: axolotl
  method:
    kind: full
  optimizer:
    lr: 5.0e-6
  schedule:
    epochs: 1
  batch:
    per_device: 4
    grad_accum: 8
eval:
  harness:
    tasks: [mmlu, gsm8k]
