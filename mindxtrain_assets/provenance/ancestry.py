"""What a generation takes over from those before it: a parent's weights and rows, and the tombstones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from mindxtrain_assets.core.models import Frozen, read_model

FROM_THE_BASE = "the base model"
"""In place of a parent's name, which has no spaces."""


class Origin(Frozen):
    generation: str
    manifest: str
    checkpoint: str


class Learned(Frozen):
    """learned.json: every row that a checkpoint's weights saw."""

    schema_version: Literal["1"] = "1"
    is_known: bool = True
    """False for an imported checkpoint."""
    trained: tuple[str, ...] = ()
    inherited: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Each ancestor, oldest first, with the rows that it was the first to train on."""
    prompt_ids: tuple[str, ...] = ()

    @property
    def inherited_ids(self) -> set[str]:
        return set[str]().union(*self.inherited.values())

    @property
    def row_ids(self) -> set[str]:
        return set(self.trained).union(*self.inherited.values())

    def followed_by(self, trained: Iterable[str], prompt_ids: Iterable[str]) -> "Learned":
        """What the weights have seen once they have gone on from here with these rows."""
        prompts = tuple(sorted({*self.prompt_ids, *prompt_ids}))
        return Learned(trained=tuple(sorted(set(trained))), inherited=self.inherited, prompt_ids=prompts)

    def handed_down(self, generation: str) -> "Learned":
        """What a child of this generation starts with."""
        own = tuple(sorted(set(self.trained).difference(*self.inherited.values())))
        return Learned(inherited=self.inherited | {generation: own}, prompt_ids=self.prompt_ids)


class Carry(Frozen):
    """Rows of earlier generations that this one takes over, where they have left the source and were not replaced."""

    generations: tuple[str, ...]
    """Those whose corpora hold the text, oldest first."""
    row_ids: tuple[str, ...]
    held_out_of: tuple[str, ...]
    """Those whose permanent hold-out comes along."""


class Parent(Frozen):
    """parent.json. Without an origin, training starts from the base model."""

    schema_version: Literal["1", "2"] = "2"
    origin: Origin | None = None
    learned: Learned = Learned()
    new_to_method: tuple[str, ...] = ()
    """Learned rows that only another method has trained on, such as the pairs whose chosen answers lora learned."""
    carry: Carry | None = None


class Tombstones(Frozen):
    schema_version: Literal["1"] = "1"
    row_ids: tuple[str, ...] = ()
    purged: tuple[str, ...] = ()
    """Those whose text may not be stored either."""


def read_parent(path: Path) -> Parent:
    return read_model(Parent, path, "parent record")


def read_tombstones(path: Path) -> Tombstones:
    return read_model(Tombstones, path, "tombstone list")
