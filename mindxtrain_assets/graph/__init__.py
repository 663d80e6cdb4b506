"""All Dagster wiring."""
