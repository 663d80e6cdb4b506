# Continued pretraining of Qwen3-8B on 8 GPUs. The rows are stored with the run, so max_samples bounds the
# download.
meta:
  project: mindx
  run_name: qwen3_8b_cpt
hardware:
  gpus: 8
model:
  name: Qwen/Qwen3-8B
data:
  source: hf
  hf_id: HuggingFaceFW/fineweb-edu
  hf_config: sample-10BT
  max_samples: 200000
  seq_len: 8192
train:
  backend: primus
  method:
    kind: cpt
  optimizer:
    lr: 1.0e-5
  schedule:
    type: wsd
    warmup_ratio: 0.01
    epochs: 1
  batch:
    per_device: 4
    grad_accum: 4
  fsdp:
    enabled: true
eval:
  harness:
    tasks: [mmlu, gsm8k]
