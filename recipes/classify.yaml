# Labelled text on a CPU: mindxtrain run classify --data tickets.csv
# The model answers each text with its label.
meta:
  project: classify
  run_name: classify
  description: A text classifier, as LoRA on SmolLM2-135M-Instruct.
hardware:
  gpus: 0
autotune:
  budget_seconds: 50
  max_activation_gb: 1.5
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  source: local
  path: ./data/labelled.csv
  seq_len: 512
  fields:
    guess: true
  holdout:
    share: 0.05
  noise: list
train:
  backend: trl_local
  method:
    kind: lora
    r: 32
    alpha: 32
  optimizer:
    lr: 2.0e-3
    weight_decay: 0.0
  schedule:
    type: linear
    epochs: 2
    warmup_ratio: 0.05
  batch:
    per_device: 16
    grad_accum: 1
  kl_to_base: 1.0
  gradient_checkpointing: false
  logging_steps: 10
eval:
  task: labels
  holdout:
    max_prompts: 1000
  regression:
    holdout_tasks_pct: -2
quantize:
  enabled: false
publish:
  enabled: false
