# LoRA on Qwen3-VL-8B, on a LLaVA mix that holds its images. AMD Quark has no template for this model.
meta:
  project: mindx
  run_name: qwen3_vl_8b_sft
model:
  name: Qwen/Qwen3-VL-8B-Instruct
data:
  source: hf
  hf_id: HuggingFaceH4/llava-instruct-mix-vsft
  max_samples: 20000
  packing: false
  seq_len: 4096
train:
  backend: axolotl
  method:
    kind: lora
    target_modules: [q_proj, k_proj, v_proj, o_proj]
  optimizer:
    lr: 1.0e-4
  schedule:
    epochs: 2
  batch:
    per_device: 4
    grad_accum: 4
quantize:
  enabled: false
serve:
  reasoning_parser: none
