"""Holds a model's folder against its pin, and finds a local model that has moved. It needs no network."""

from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.hashing import digest_directory, digest_file
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.text import some
from mindxtrain_assets.pipeline.places import recall, remember
from mindxtrain_assets.provenance.artifacts import BASE_MODEL
from mindxtrain_assets.provenance.base_model import BaseModelPin, read_pin
from mindxtrain_assets.provenance.record import read_record
from mindxtrain_assets.recipe.schema import Model

_PIN = BASE_MODEL.path
# What Transformers reads. Repositories also hold ONNX exports, training logs and pickles.
MODEL_FILES = (
    "config.json", "generation_config.json", "*.safetensors", "*.safetensors.index.json", "tokenizer*",
    "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model", "*.tiktoken",
    "chat_template.*",
)  # fmt: skip


def names_in(folder: Path, patterns: Sequence[str]) -> list[str]:
    return sorted(p.name for p in folder.iterdir() if p.is_file() and any(fnmatch(p.name, x) for x in patterns))


def changed_files(folder: Path, pin: BaseModelPin) -> list[str]:
    return [n for n, digest in pin.files.items() if not (folder / n).is_file() or digest_file(folder / n) != digest]


def not_the_pinned_one(folder: Path, changed: list[str]) -> MismatchError:
    return MismatchError(
        f"The base model in {folder} is not the pinned one: {some(changed)}. "
        "Restore the files, or set model.name to a copy of them."
    )


class BaseIsGone(MismatchError):
    """No folder is left where a local base model was."""


def locate_local(model: Model, pin: BaseModelPin) -> Path:
    """Where the recipe or the pin says, or wherever this home has seen the same files since."""
    named, pinned = (Path(name).expanduser() for name in (model.name, pin.name))
    # Earlier releases pinned a relative path, most often from the folder that holds the home.
    places = dict.fromkeys([named.absolute(), home().parent / pinned, *recall(home(), pin.digest)])
    faults = []
    for folder in filter(Path.is_dir, places):
        # Transformers would read an added template or weights file too.
        added = [name for name in names_in(folder, MODEL_FILES) if name not in pin.files]
        if changed := changed_files(folder, pin) + added:
            faults.append(not_the_pinned_one(folder, changed))
            continue
        if folder.resolve() != pinned:
            remember(home(), pin.digest, folder)
        return folder
    if faults:
        raise faults[0]
    raise BaseIsGone(
        f"The base model is no longer in {pin.name}. Restore it, or show where it is with "
        "`mindxtrain doctor RECIPE --set model.name=FOLDER`."
    )


def _copied_from(checkpoint: Path) -> Path | None:
    digest = digest_directory(checkpoint)
    for path in sorted(home().glob(f"runs/*/{_PIN}")):
        record = read_record(path.parent, "checkpoint")
        if record and record.digest == digest and not record.summary["imported"]:
            return path.parent
    return None


def trained_by(checkpoint: Path) -> Path | None:
    """The run folder that it lies in and that trained it, or the one of this home whose checkpoint it is a copy of."""
    checkpoint = checkpoint.resolve()
    record = read_record(checkpoint.parent, "checkpoint") if checkpoint.name == "checkpoint" else None
    return checkpoint.parent if record and not record.summary["imported"] else _copied_from(checkpoint)


def pin_of(checkpoint: Path) -> BaseModelPin | None:
    """The base that it was trained on, if it lies in a run folder or is a copy of one of this home's checkpoints."""
    checkpoint = checkpoint.resolve()
    is_in_a_run = checkpoint.name == "checkpoint" and checkpoint.with_name(_PIN).is_file()
    run = checkpoint.parent if is_in_a_run else _copied_from(checkpoint)
    return read_pin(run / _PIN) if run else None
