# LoRA on the attention and recurrent layers of Qwen3.6-35B-A3B, on 8 GPUs. The router and the experts stay
# frozen.
meta:
  project: mindx
  run_name: qwen3_6_35b_a3b_lora
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3.6-35B-A3B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrachat_200k
  split: train_sft
  seq_len: 8192
train:
  backend: axolotl
  method:
    kind: lora
    r: 32
    alpha: 64
    target_modules: [q_proj, k_proj, v_proj, o_proj, in_proj_qkv, in_proj_z, out_proj]
  optimizer:
    lr: 1.0e-4
  schedule:
    epochs: 2
  batch:
    per_device: 1
    grad_accum: 16
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
autotune:
  budget_seconds: 120
serve:
  tool_call_parser: qwen3_coder
