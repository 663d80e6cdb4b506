"""The dream_snapshot stage."""
