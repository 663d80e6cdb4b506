"""Turns what a stage shows into Dagster's metadata."""

import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dagster import DagsterInstance, MetadataValue

from mindxtrain_assets.pipeline.display import PAGES, Markdown, Metadata, Page
from mindxtrain_assets.pipeline.run_folder import RunFolder


def _link(page: Page, run: RunFolder, instance: DagsterInstance) -> MetadataValue:
    """Only `ui` serves the pages, for the home of its instance and that home's models. Elsewhere it says so."""
    home, path = run.home, f"/generations/{quote(run.name)}/{page.name}"
    served = Path(instance.root_directory).resolve()
    if home.parent.name == "models" and served != (home / "dagster").resolve():
        home, path = home.parent.parent, f"/models/{quote(home.name)}{path}"
    if served == (home / "dagster").resolve():
        return MetadataValue.url(PAGES + path)
    command = f"MINDXTRAIN_HOME={shlex.quote(str(home))} mindxtrain ui"
    return MetadataValue.text(f"Run `{command}`, and open http://127.0.0.1:7862{PAGES}{path}")


def to_dagster(
    metadata: Metadata, run: RunFolder | None = None, instance: DagsterInstance | None = None
) -> dict[str, Any]:
    """A link to a page needs the run and the instance."""

    def converted(value: Any) -> Any:
        if isinstance(value, Markdown):
            return MetadataValue.md(value.text)
        if isinstance(value, Page) and run and instance:
            return _link(value, run, instance)
        if isinstance(value, float):
            return round(value, 3) if abs(value) >= 0.1 else float(f"{value:.3g}")
        return MetadataValue.path(value) if isinstance(value, Path) else value

    return {label: converted(value) for label, value in metadata.items()}
