"""The declaration of a stage. Its asset, edges, checks, cache key and pod all derive from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import Artifact
from mindxtrain_assets.provenance.record import Record
from mindxtrain_assets.recipe.schema import Recipe, flatten, is_under

Reference = str
"""A function as `module:name`. Naming it keeps PyTorch out of the daemon, and Dagster out of a pod."""
CheckResult = tuple[bool, str]
"""Whether it passed, and why."""


class Placement(Enum):
    """Where a stage runs on a cluster. Those in pods also count against the limit on training at once."""

    CONTROL_PLANE = "control plane"
    ONE_GPU = "one GPU"
    ALL_GPUS = "all GPUs"


@dataclass(frozen=True)
class Stored:
    """An artifact in its generation, as checks and descriptions see it."""

    run: RunFolder
    record: Record

    @property
    def path(self) -> Path:
        return self.run.path / self.record.paths[0]

    @property
    def summary(self) -> dict[str, Any]:
        return self.record.summary


@dataclass(frozen=True)
class Check:
    """An asset check."""

    name: str
    description: str
    judge: Callable[[Stored], CheckResult | None] | None = None
    """Returns None where the check does not apply. Without a judge, the stage gives the result itself."""
    blocking: bool = False
    """A failure ends the run."""


class ChecksFailed(MindxtrainError):
    """A stage cannot finish, because these checks of its own have failed. Each comes with its reason."""

    def __init__(self, message: str, reasons: Mapping[str, str], exit_code: int | None = None) -> None:
        super().__init__(message, exit_code)
        self.reasons = reasons


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A function from input artifacts and recipe keys to one artifact. It can read nothing that is not listed here."""

    output: Artifact
    description: str
    run: Reference = ""
    """(Job) -> Outcome. It writes `job.output`. Only a stage with its own `materialize` can do without."""
    inputs: tuple[Artifact, ...] = ()
    settings: tuple[str, ...] = ()
    """The recipe keys and sections that can change its files. They are part of its cache key."""
    unkeyed_settings: tuple[str, ...] = ()
    """Others that it reads: they change no file, or reach the cache key through an input or an external digest."""
    version: int = 1
    """Raise it when the same inputs would now give other files."""
    checks: tuple[Check, ...] = ()
    group: str = "results"
    kind: str = "python"
    """The asset's icon."""

    uses_model: bool = False
    """Gives it `job.model_dir` and the variables of `train.env`."""
    placement: Placement = Placement.CONTROL_PLANE
    is_idle: Callable[[Recipe], object] = lambda _: False
    """Whether a recipe leaves it so little to do that it needs no pod."""

    fetch: Reference | None = None
    """(Context) -> External. It gets what lies beyond the graph, always on the control plane."""
    fetches_when_finished: bool = True
    """Whether a finished generation is refused if what is fetched now differs. Otherwise it keeps what it has."""
    preflight: Reference | None = None
    """(Context) -> None. It raises, before anything is trained, what would stop the stage."""
    preflight_model: Reference | None = None
    """(Context, BaseModelPin) -> None. The same, once the base model is known."""
    reuse: Reference | None = None
    """(Context, CacheKey, work, build) -> (Outcome, whether it did without `build`). It is called in place of `build`,
    for a stage whose costly part depends on less than its cache key."""
    describe: Reference | None = None
    """(Stored) -> Metadata, for the UI: figures, digests and links, never row text."""
    materialize: Reference = "mindxtrain_assets.pipeline.materialize:materialize"
    """(Context) -> Materialized. The default keeps, copies or builds the artifact by its cache key."""
    declared_at: Reference | None = None
    """Set for a user's stage, whose code is digested into its cache key."""

    @property
    def name(self) -> str:
        return self.output.name

    def settings_in(self, recipe: Recipe) -> dict[str, Any]:
        sections = recipe.model_dump(mode="json", include={key.partition(".")[0] for key in self.settings})
        return {key: value for key, value in flatten(sections).items() if is_under(key, *self.settings)}

    def needs_a_gpu(self, recipe: Recipe) -> bool:
        """Or all the cores, where there is none."""
        return self.placement is not Placement.CONTROL_PLANE and not self.is_idle(recipe)
