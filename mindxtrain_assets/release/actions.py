"""Serving and publishing as the UI's jobs offer them."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.core.models import build
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.release import publish as publishing
from mindxtrain_assets.release import serve as serving
from mindxtrain_assets.release.candidate import at, locate
from mindxtrain_assets.release.serving.options import Options


def serve(
    home: Path,
    log: Log,
    generation: str = "",
    to: str = "local",
    tag: str = "",
    port: int = 0,
    merge: bool = False,
    quantized: bool = False,
    register_as_fallback: bool = False,
    overrides: list[str] | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Serves a generation, by default the champion, on any target that `mindxtrain serve --to` takes."""
    given = {"to": to, "tag": tag or None, "port": port or None, "merge": merge}
    options = build(Options, given | {"register_as_fallback": register_as_fallback}, "The config is wrong")
    folder, recipe = locate(home, None, generation, overrides)
    candidate = serving.choose(home, folder, recipe, options, folder / ("quantized" if quantized else "checkpoint"))
    return serving.rehearse(candidate, options, log) if dry_run else serving.serve(candidate, options, log)


def stop_serving(home: Path, log: Log, to: str = "local", generation: str = "") -> dict[str, Any]:
    """Stops the servers of one kind, or only a generation's."""
    options = build(Options, {"to": to}, "The config is wrong")
    return serving.stop(home, options.to, RunFolder(home, generation).path if generation else None, log)


def publish(
    home: Path,
    log: Log,
    generation: str = "",
    overrides: list[str] | None = None,
    skip_hf: bool = False,
    skip_pin: bool = False,
    force: bool = False,
    with_dreams: bool = False,
    dry_run: bool = False,
    public: bool = False,
) -> dict[str, Any]:
    """Publishes a generation, by default the champion. Name a target in `overrides`: [publish.hf.repo=OWNER/NAME]."""
    folder, recipe = locate(home, None, generation, overrides)
    return publishing.publish(
        at(home, folder / "checkpoint", recipe), log, skip_hf, skip_pin, force, with_dreams, dry_run, public
    )
