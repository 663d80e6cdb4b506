# mindX's fallback model, from dreams and evolutions, on one GPU. Qwen3 has no 1.5B; the nearest size is 1.7B.
meta:
  project: mindx
  run_name: mindx_fallback_qwen3_1_5b
model:
  name: Qwen/Qwen3-1.7B
data:
  source: mindx_dreams
  path: ./data/memory
  include_evolutions: true
  dedupe:
    minhash:
      threshold: 0.85
  seq_len: 2048
train:
  backend: axolotl
  method:
    kind: lora
    dropout: 0.05
  optimizer:
    lr: 1.0e-4
  schedule:
    epochs: 3
  batch:
    per_device: 8
    grad_accum: 4
eval:
  harness:
    tasks: [mmlu, gsm8k]
  regression:
    threshold_pct: -2.0
serve:
  max_model_len: 4096
