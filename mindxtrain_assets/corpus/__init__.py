"""From source files to deduplicated, split rows."""
