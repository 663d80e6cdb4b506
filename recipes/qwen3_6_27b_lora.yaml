# LoRA on Qwen3.6-27B, on 8 GPUs. Most of its layers are recurrent, so rows train one at a time.
meta:
  project: mindx
  run_name: qwen3_6_27b_lora
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3.6-27B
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
    target_modules: [q_proj, k_proj, v_proj, o_proj, in_proj_qkv, in_proj_z, out_proj, gate_proj, up_proj, down_proj]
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
serve:
  tool_call_parser: qwen3_coder
