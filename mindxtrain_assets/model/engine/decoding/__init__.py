"""One decoder for evaluation, MEI, the gate and serving: batching, a shared prefix cache, and speculation."""
