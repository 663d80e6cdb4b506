# LoRA on AMD's Instella, on 5,000 rows of Alpaca. The model brings its own code.
meta:
  project: mindx
  run_name: instella_3b_alpaca_lora
model:
  name: amd/Instella-3B-Instruct
  trust_remote_code: true
data:
  source: hf
  hf_id: tatsu-lab/alpaca
  max_samples: 5000
  seq_len: 2048
train:
  backend: axolotl
  method:
    kind: lora
    dropout: 0.05
    target_modules: [q_proj, k_proj, v_proj, o_proj]
  optimizer:
    lr: 2.0e-4
  schedule:
    epochs: 3
  batch:
    per_device: 4
    grad_accum: 4
eval:
  harness:
    tasks: [mmlu, gsm8k]
serve:
  reasoning_parser: none
  tool_call_parser: none
  max_model_len: 4096
