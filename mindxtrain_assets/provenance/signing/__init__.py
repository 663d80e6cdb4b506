"""Keys, DSSE envelopes and the hash-chained ledger."""
