"""LoRA training on packed shards."""
