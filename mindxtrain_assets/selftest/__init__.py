"""Tries a device on tiny random models. It needs no download, no Dagster and no dbt."""
