"""The CPU path for Llama-style models: decoder layers with their backward pass written out.

Autograd through Transformers and PEFT keeps about 1.9 MB for each token of SmolLM2-135M and spends a third of
its time outside matmuls. Written out, a layer keeps 0.7 MB and works in place. The parameters are still PEFT's.
"""
