# GRPO on every weight of Qwen3-32B, rewarded for the right final number on GSM8K.
meta:
  project: mindx
  run_name: qwen3_32b_grpo_gsm8k
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-32B
data:
  source: hf
  hf_id: openai/gsm8k
  hf_config: main
  seq_len: 2048
train:
  backend: axolotl
  method:
    kind: grpo
    rewards: [exact_answer]
    max_new_tokens: 1536
  optimizer:
    lr: 5.0e-7
  schedule:
    epochs: 1
  batch:
    per_device: 1
    grad_accum: 8
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
