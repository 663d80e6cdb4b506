"""The corpus_tables stage."""
