"""Errors, hashing, safe file writes and other pieces that every layer uses."""
