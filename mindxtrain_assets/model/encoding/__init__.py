"""From rows to tokenized prefix trees."""
