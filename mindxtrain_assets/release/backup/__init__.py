"""A home as one tar file, and back."""
