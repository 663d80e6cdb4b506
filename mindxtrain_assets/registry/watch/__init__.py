"""Decides when the dreams in a watched folder are worth a generation."""
