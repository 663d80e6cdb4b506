"""Dagster resources, the Dagster instance and its processes."""
