# LoRA on Qwen3-8B, for one MI300X, on UltraChat. Pass --data PATH to train on your own chat files.
meta:
  project: mindx
  run_name: qwen3_8b_sft_lora
model:
  name: Qwen/Qwen3-8B
data:
  source: hf
  hf_id: HuggingFaceH4/ultrachat_200k
  split: train_sft
  seq_len: 4096
  dedupe:
    minhash:
      threshold: 0.85
    semdedup:
      threshold: 0.95
train:
  backend: axolotl
  method:
    kind: lora
    r: 16
    alpha: 32
  optimizer:
    lr: 1.0e-4
  schedule:
    epochs: 3
  batch:
    per_device: 8
    grad_accum: 4
