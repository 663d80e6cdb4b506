"""Dagster resources: the code that touches the store, the Hub, dbt and the executor."""
