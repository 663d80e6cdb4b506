# Dreams and evolutions on half of a CPU, in the background.
meta:
  project: mindx
  run_name: mindx_fallback_qwen3_1_5b_cpu_real
hardware:
  name: local
  gpus: 0
autotune:
  enabled: false
model:
  name: HuggingFaceTB/SmolLM2-135M
  attn_implementation: eager
  torch_dtype: float32
data:
  source: mindx_dreams
  path: ./data/memory
  include_evolutions: true
  max_samples: 512
  seq_len: 1024
  eval_split: 0.1
train:
  backend: trl_cpu
  method:
    kind: lora
    target_modules: [q_proj, k_proj, v_proj, o_proj]
  optimizer:
    name: adamw_torch
    lr: 1.0e-3
  schedule:
    epochs: 2
  batch:
    per_device: 1
    grad_accum: 8
  precision: float32
  gradient_checkpointing: false
  cpu_throttle:
    percent: 50
    nice_level: 10
quantize:
  enabled: false
  scheme: none
serve:
  reasoning_parser: none
  tool_call_parser: none
  max_model_len: 2048
publish:
  enabled: false
