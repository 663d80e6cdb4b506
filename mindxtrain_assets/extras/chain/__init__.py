"""Anchors receipts and searches on an EVM chain that the user names."""
