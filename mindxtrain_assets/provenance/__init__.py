"""Records, signatures, the ledger and receipts."""
