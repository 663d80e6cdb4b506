"""Serving and publishing. Each verifies the receipt first, and is recorded in the ledger."""
