"""What a stage is, and the store that keeps its artifacts."""
