"""Which readable rows should not be trained on, and why."""
