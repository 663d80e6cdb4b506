"""Turns what a stage shows into Dagster's metadata."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from dagster import MetadataValue

from mindxtrain_assets.pipeline.display import Markdown, Metadata, Page
from mindxtrain_assets.pipeline.run_folder import RunFolder


def _value(value: Any, run: RunFolder | None) -> Any:
    if isinstance(value, Markdown):
        return MetadataValue.md(value.text)
    if isinstance(value, Page) and run:
        return MetadataValue.url(f"/mindxtrain/generations/{quote(run.name)}/{value.name}")
    return MetadataValue.path(value) if isinstance(value, Path) else value


def to_dagster(metadata: Metadata, run: RunFolder | None = None) -> dict[str, Any]:
    return {label: _value(value, run) for label, value in metadata.items()}
