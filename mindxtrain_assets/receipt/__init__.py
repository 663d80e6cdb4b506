"""Writes and verifies manifests."""
