"""The dream_corpus stage."""
