"""Serves whichever generation is the champion, for a supervisor such as Kubernetes.

It only reads the home, so it needs no signing key, and what it serves is not in the ledger.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mindxtrain_assets.clients.process import last_lines
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release import serve
from mindxtrain_assets.release.serving import launched
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.serving.target import refused
from mindxtrain_assets.release.targets import target_named

POLL_SECONDS = 5


def _serve_while_champion(
    champion: Callable[[], RunFolder | None], run: RunFolder, recipe: Recipe, options: Options, log: Log
) -> None:
    with TemporaryDirectory(prefix="mindxtrain-serve-") as scratch:
        candidate = replace(serve.choose(run.home, run.path, recipe, options), scratch=Path(scratch))
        (target := serve.target_for(candidate, options, log)).prepare()
        try:
            facts = target.launch()
            log(f"{run.name} is served as {facts['model']} at {facts['url']}")
            while champion() == run:
                if not launched.running(target.folder):
                    raise StageError(f"The server has ended:{last_lines(target.folder / launched.LOG)}")
                time.sleep(POLL_SECONDS)
            log(f"{run.name} is no longer the champion")
        finally:
            launched.end(target.folder)


def follow_champion(home: Path, recipe: Recipe | None, options: Options, log: Log) -> None:
    """Never returns. A promotion, a rollback or a tombstone changes the champion. `recipe` names the project."""
    if not target_named(options.to).is_launched or options.register_as_fallback:
        raise refused("refused", "--follow is for a server that mindxtrain starts, and registers no fallback.")

    def champion() -> RunFolder | None:
        registry = Registry(home).read()
        return registry.champion_for(recipe) if recipe else registry.champion()

    while True:
        if run := champion():
            _serve_while_champion(champion, run, recipe or run.recipe(), options, log)
            continue
        log("waiting for a champion")
        while champion() is None:
            time.sleep(POLL_SECONDS)
