# Tool-calling conversations on a CPU: mindxtrain run tool_agent --data conversations.jsonl
# Served, the model's calls come back as OpenAI tool_calls.
meta:
  project: tool_agent
  run_name: tool_agent
  description: A tool-calling agent, as LoRA on SmolLM2-135M-Instruct.
hardware:
  gpus: 0
autotune:
  budget_seconds: 50
  max_activation_gb: 1.5
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  source: local
  path: ./data/conversations.jsonl
  seq_len: 4096
  fields:
    guess: true
  noise: list
train:
  backend: trl_local
  method:
    kind: lora
    r: 16
    alpha: 32
  optimizer:
    lr: 1.5e-3
    weight_decay: 0.0
  schedule:
    type: linear
    epochs: 1
    warmup_ratio: 0.05
  batch:
    # A conversation has many answers.
    per_device: 1
    grad_accum: 1
  kl_to_base: 1.0
  gradient_checkpointing: false
  logging_steps: 5
eval:
  holdout:
    max_prompts: 32
  regression:
    holdout_tasks_pct: -5
gate:
  max_prompts: 32
quantize:
  enabled: false
publish:
  enabled: false
