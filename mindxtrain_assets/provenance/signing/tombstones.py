"""The tombstones that are kept beside the key, so that no older copy of a home or of its ledger undoes one.

A home is known by several marks, any of which a copy shares: its id, its path, the first line of its ledger and the
first record of each generation. A home with none of them is someone else's work, and is left alone.
"""

import os
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import ValidationError

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes, digest_file
from mindxtrain_assets.core.home import config_folder
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.provenance.artifacts import RECIPE, RECORDS
from mindxtrain_assets.recipe.load import load_recipe

IDENTITY = "home.json"
_BRIDGE_RUNS = "mindx_fallback_*"


class Identity(Frozen):
    schema_version: Literal["1"] = "1"
    id: uuid.UUID


class TaintedModel(Frozen):
    files: frozenset[str]
    """The digests of its weight files."""
    row_id: str


def weight_digests(files: Mapping[str, str]) -> frozenset[str]:
    return frozenset(digest for name, digest in files.items() if name.endswith(".safetensors"))


class Kept(Frozen):
    schema_version: Literal["1"] = "1"
    marks: frozenset[str] = frozenset()
    row_ids: frozenset[str] = frozenset()
    purged: frozenset[str] = frozenset()
    answers: frozenset[str] = frozenset()
    """The digests of the purged rows' answers, which a model may have repeated."""
    weights: frozenset[TaintedModel] = frozenset()

    def __or__(self, other: "Kept") -> "Kept":
        return other.model_copy(
            update={name: mine | getattr(other, name) for name, mine in self if name != "schema_version"}
        )

    def taint_of(self, digests: Collection[str]) -> list[str]:
        """A forgotten row of each tainted model whose weight files are among these, under whatever names."""
        return sorted({model.row_id for model in self.weights if model.files.issubset(digests)})


def _folder() -> Path:
    return config_folder() / "tombstones"


def identify(home: Path) -> str:
    """The home's id, which it gets on first use. Hold the ledger's lock."""
    if not (home / IDENTITY).exists():
        write_atomic(home / IDENTITY, Identity(id=uuid.uuid4()).model_dump_json() + "\n")
    return read_model(Identity, home / IDENTITY, "home id").id.hex


def _dreams_of_the_bridge(home: Path) -> Iterator[str]:
    """mindX makes each generation in a new folder. What those homes share is the folder of dreams that it names."""
    for path in home.glob(f"runs/{_BRIDGE_RUNS}/{RECIPE.path}"):
        with suppress(InputError):
            if (dreams := Path(load_recipe(path).data.path or "")).is_absolute():
                yield digest_bytes(b"dreams " + os.fsencode(dreams.resolve()))


def marks_of(home: Path) -> frozenset[str]:
    marks = {digest_bytes(os.fsencode(home.resolve())), *_dreams_of_the_bridge(home)}
    marks.update(map(digest_file, [*home.glob(IDENTITY), *home.glob(f"runs/*/{RECORDS}/recipe.json")]))
    for path in home.glob("ledger.jsonl"):
        with path.open("rb") as ledger:
            marks.update(digest_bytes(line) for line in [ledger.readline().strip()] if line)
    return frozenset(marks)


def _read(path: Path) -> Kept:
    try:
        return Kept.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            f"{path} is damaged, or a later release wrote it. Restore it, or delete it and run `mindxtrain status` "
            "in the newest copy of each home, which writes it again from the ledger."
        ) from None


def kept_for(home: Path) -> Kept:
    """All that was forgotten in this home, or in a copy of it."""
    found = Kept()
    if paths := sorted(_folder().glob("[!.]*.json")):
        marks = marks_of(home)
        for kept in map(_read, paths):
            if not marks.isdisjoint(kept.marks):
                found |= kept
    return found


def keep(home: Path, more: Kept) -> None:
    """Adds to what is kept, and never takes away. Hold the ledger's lock."""
    path = _folder() / f"{identify(home)}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        before = _read(path) if path.exists() else Kept()
        if (after := before | more | Kept(marks=marks_of(home))) != before:
            write_atomic(path, after.model_dump_json())
