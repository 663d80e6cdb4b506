# Learns a short persona script by heart, so nothing is held out. One local GPU, or else the CPU.
meta:
  project: mindx
  run_name: mindx_persona_imprint_local
hardware:
  name: consumer_gpu
  gfx_arch: gfx1100
  gpus: 1
  expected_hbm_gb: 16
autotune:
  enabled: false
model:
  name: HuggingFaceTB/SmolLM2-135M
  attn_implementation: eager
  torch_dtype: float32
data:
  source: local
  path: out/datasets/codephreak/script.jsonl
  max_samples: 64
  seq_len: 512
  packing: false
  holdout:
    share: 0
    newest_cycle: false
train:
  backend: trl_local
  method:
    kind: lora
    target_modules: [q_proj, k_proj, v_proj, o_proj]
  optimizer:
    name: adamw_torch
    lr: 3.0e-4
  schedule:
    epochs: 12
  batch:
    per_device: 1
    grad_accum: 1
  precision: float32
  gradient_checkpointing: false
  cpu_throttle:
    percent: 50
    nice_level: 10
  env: {}
quantize:
  enabled: false
  scheme: none
serve:
  reasoning_parser: none
  tool_call_parser: none
  max_model_len: 2048
publish:
  enabled: false
