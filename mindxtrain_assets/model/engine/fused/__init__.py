"""The CPU path for Llama-style models: decoder layers with their backward pass written out.

Autograd through Transformers and PEFT keeps every intermediate and allocates at every operation. Written
out, the layers work in place and keep 0.7 MB a token for SmolLM2-135M in float32. The parameters are still PEFT's.
"""
