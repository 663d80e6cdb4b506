"""Training on packed shards, by any method, in one process or several."""
