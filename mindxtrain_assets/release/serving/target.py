"""The declaration of a serving target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.serving.options import Options

Facts = dict[str, Any]
_READ_BY_ALL = ("to", "tag", "register_as_fallback", "mindx_base_url", "merge", "program", "ready_timeout")


def refused(status: str, why: str, exit_code: int = 2) -> MindxtrainError:
    return MindxtrainError(f"{status}: {why}", exit_code)


def folder_of(outputs: Path, target: str) -> Path:
    return outputs / "serve" / target


def request_limit(folder: Path, recipe: Recipe) -> int:
    config = read_json(folder / "config.json")
    context = (config.get("text_config") or config).get("max_position_embeddings")
    return int(min(recipe.serve.max_model_len, context or recipe.serve.max_model_len))


@dataclass
class ServingTarget(ABC):
    """One model on its way to one kind of server. By default the operator runs that server, and it is given a tag."""

    candidate: ReleaseCandidate
    options: Options
    log: Log
    scratch: Path | None = None
    """Takes the place of its folder, for a trial that leaves nothing in the run."""

    is_launched: ClassVar[bool] = False
    """Whether mindxtrain starts the server, on a port."""
    own_options: ClassVar[tuple[str, ...]] = ()
    """The fields of `Options` that it reads, beside those that all do."""
    program_option: ClassVar[str] = "server_bin"
    """The option of `mindxtrain serve` that names its program."""
    mindx_provider: ClassVar[str] = "vllm"
    """What mindX calls it. That provider talks to any OpenAI-compatible server."""
    can_be_stopped: ClassVar[bool] = True

    @property
    def tag(self) -> str:
        return self.options.tag or self.candidate.name

    @property
    def folder(self) -> Path:
        """For its own files."""
        return self.scratch or folder_of(self.candidate.outputs, self.options.to)

    @property
    def place(self) -> str:
        """What only one model can have."""
        return f"port {self.options.port}" if self.is_launched else f"{self.options.to} tag {self.tag}"

    @classmethod
    def idle_options(cls, options: Options) -> list[str]:
        """Those that were changed, and that it does not read."""
        return [
            name for name in options.model_dump(exclude_defaults=True) if name not in _READ_BY_ALL + cls.own_options
        ]

    @classmethod
    def key_in(cls, options: Options) -> str:
        """What its server asks of callers, if we know."""
        return ""

    @classmethod
    def check_recipe(cls, recipe: Recipe, options: Options) -> None:
        """Raises what can be told before any weights are verified."""
        return

    @classmethod
    def remove(cls, served: Facts) -> None:
        """Takes the model of a ledger entry off the operator's server."""
        return

    @abstractmethod
    def rehearse(self) -> Facts:
        """What `--dry-run` prints. It writes and starts nothing."""

    @abstractmethod
    def prepare(self) -> None:
        """All that can be done, or can fail, while an earlier server still answers."""

    @abstractmethod
    def launch(self) -> Facts:
        """Gives `model`, `url` and `parity` for the ledger. A model that answers otherwise is not left served."""
