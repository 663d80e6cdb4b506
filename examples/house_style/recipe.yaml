# pip install ./examples/house_style && mindxtrain run examples/house_style/recipe.yaml
meta: {project: example, run_name: house-style}
hardware: {gpus: 0}
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct}
data:
  source: synthetic
  seq_len: 1024
  transforms: [house_style:mask_tickets, house_style:drop_apologies]
train:
  backend: trl_local
  optimizer: {lr: 2.0e-3}
  schedule: {epochs: 1}
  batch: {per_device: 8, grad_accum: 1}
  gradient_checkpointing: false
eval:
  metrics: [house_style:WORDS]
quantize: {enabled: false}
stages: [house_style:COMMON_ANSWERS]
