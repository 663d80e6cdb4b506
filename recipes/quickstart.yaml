# A small model that learns the dream format on a laptop CPU in a few minutes.
# Without --data it trains on a generated, synthetic corpus.
meta:
  project: mindx
  run_name: quickstart
  description: LoRA on SmolLM2-135M-Instruct, on a CPU.
hardware:
  gpus: 0
autotune:
  budget_seconds: 50
  max_activation_gb: 0.75
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  source: synthetic
  seq_len: 1024
train:
  backend: trl_local
  method:
    kind: lora
    r: 16
    alpha: 32
  optimizer:
    lr: 2.0e-3
    weight_decay: 0.0
  schedule:
    type: linear
    epochs: 1
    warmup_ratio: 0.05
    recent_share: 1.0
  batch:
    # Two whole dreams, each of whose prompts is then computed once.
    per_device: 12
    grad_accum: 1
  kl_to_base: 1.0
  gradient_checkpointing: false
eval:
  regression:
    # Two answers in 48.
    holdout_tasks_pct: -5
gate:
  max_prompts: 48
quantize:
  scheme: quark_fp8
publish:
  enabled: false
