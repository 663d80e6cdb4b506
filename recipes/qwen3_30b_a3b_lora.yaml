# LoRA on the attention of a mixture of experts, on 8 GPUs. The router and the experts stay frozen.
meta:
  project: mindx
  run_name: qwen3_30b_a3b_lora
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-30B-A3B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrachat_200k
  split: train_sft
  seq_len: 4096
train:
  backend: axolotl
  method:
    kind: lora
    r: 32
    alpha: 64
    target_modules: [q_proj, k_proj, v_proj, o_proj]
  optimizer:
    lr: 1.0e-4
  schedule:
    epochs: 2
  batch:
    per_device: 2
    grad_accum: 8
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
autotune:
  budget_seconds: 90
