"""The eval_report stage."""
