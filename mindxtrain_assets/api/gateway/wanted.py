"""What the ledger asks the gateway to serve."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import generations_in
from mindxtrain_assets.provenance.signing.ledger import Entry
from mindxtrain_assets.release.private_server import Model, is_tainted


@dataclass(frozen=True)
class Wanted:
    project: str | None = None
    """None until one is named, or one has a champion."""
    incumbent: Model | None = None
    canary: Entry | None = None
    tainted: frozenset[Model] = frozenset()
    """Of the models that are running."""
    purged: frozenset[str] = frozenset()
    fault: str | None = None

    @property
    def models(self) -> list[Model]:
        return list(filter(None, [self.incumbent, Model(str(self.canary.generation)) if self.canary else None]))


def _base(registry: Registry, project: str | None, running: list[Model]) -> Model | None:
    """The one that runs, or that of the project's newest generation."""
    own = (
        run
        for run in reversed(generations_in(registry.home))
        if run.is_sealed and project in (None, run.recipe().meta.project)
    )
    bases = chain((model for model in running if model.is_base), (Model(run.name, is_base=True) for run in own))
    return next((model for model in bases if not is_tainted(registry, model)), None)


def wanted_now(home: Path, before: Wanted, running: list[Model], has_teacher: bool) -> Wanted:
    """While the ledger cannot be followed, all stays as `before`, but the tombstones beside the key still hold."""
    registry = Registry(home)
    try:
        project = before.project
        if registry.read().line and project is None:
            project = registry.only_project("Name one's recipe, as in `mindxtrain gateway RECIPE`.")
        champion = registry.champion(project) if project else None
        incumbent = Model(champion.name) if champion else None if has_teacher else _base(registry, project, running)
        wanted = Wanted(project, incumbent, registry.canary(project))
    except (MindxtrainError, OSError) as error:
        wanted = replace(before, fault=f"The ledger cannot be followed. {error}")
    tainted = frozenset(model for model in running if is_tainted(registry, model))
    return replace(wanted, tainted=tainted, purged=before.purged | registry.purged)
