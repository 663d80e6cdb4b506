"""lm-eval on the hold-out and on the recipe's tasks."""
