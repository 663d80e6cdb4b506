# Every weight of Qwen3-32B, sharded over 8 GPUs, on UltraChat.
meta:
  project: mindx
  run_name: qwen3_32b_full_fsdp
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-32B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrachat_200k
  split: train_sft
  seq_len: 4096
train:
  backend: primus
  method:
    kind: full
  optimizer:
    lr: 3.0e-6
  schedule:
    epochs: 1
  batch:
    per_device: 2
    grad_accum: 4
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
autotune:
  budget_seconds: 90
