"""Every source as a list of files on this machine, so that all go the same way from here."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.reading.images import with_files_inline
from mindxtrain_assets.data.sources import SourceFile, data_root, find_files, refuse_future, source_kind, unread_files
from mindxtrain_assets.data.synthetic import write_sample_corpus
from mindxtrain_assets.recipe.data import Data

_ASKED = {
    "hf": {"source", "hf_id", "hf_config", "revision", "split", "max_samples", "image_folder"},
    "lighthouse": {"source", "cid", "path", "hf_id", "include_evolutions"},
}


@dataclass(frozen=True)
class Gathered:
    files: list[SourceFile]
    notes: list[str] = field(default_factory=list)
    origin: dict[str, Any] | None = None
    """Of a download: what the recipe `asked` for, and the commit or CID that it is `pinned_to`."""


def asked_for(data: Data) -> dict[str, Any]:
    return data.model_dump(mode="json", include=_ASKED[data.source])


def check_source(data: Data) -> None:
    """The mistakes that can be named without the network."""
    if data.image_folder and not Path(data.image_folder).is_dir():
        raise InputError(f"data.image_folder: {data.image_folder} is not a folder. Check the path.")
    if data.source == "lighthouse":
        from mindxtrain_assets.clients.ipfs import locate

        locate(data)
    elif data.source in ("local", "mindx_dreams"):
        data_root(data)


def _from_hub(data: Data, work: Path, earlier: dict[str, Any] | None) -> Gathered:
    from mindxtrain_assets.data.hub_datasets import resolve_commit, save_rows

    is_same = earlier and all(earlier["asked"].get(key) == getattr(data, key) for key in ("hf_id", "revision"))
    commit = earlier["pinned_to"] if earlier and is_same else resolve_commit(data)
    save_rows(data, commit, path := work / "rows.jsonl")
    dataset = f"{data.hf_id}@{commit}" if commit else Path(data.hf_id).absolute().name
    name = "/".join(filter(None, ["hf", dataset, data.hf_config, f"{data.split}.jsonl"]))
    return Gathered(
        [SourceFile(path, name, dataset.partition("@")[0])], [], {"asked": asked_for(data), "pinned_to": commit}
    )


def _from_ipfs(data: Data, work: Path) -> Gathered:
    from mindxtrain_assets.clients.ipfs import download

    root = download(data, work)
    local = data.model_copy(update={"source": source_kind(root), "path": str(root)})
    prefix = f"ipfs/{root.name}/" if root.is_dir() else "ipfs/"
    files = [replace(file, name=prefix + file.name) for file in find_files(local, root)]
    return Gathered(files, unread_files(local, root), {"asked": asked_for(data), "pinned_to": root.name})


def _with_images(file: SourceFile, folder: Path, copy: Path) -> SourceFile:
    """Line for line, so that a row keeps its place."""
    if file.path.suffix != ".jsonl":
        return file
    with file.path.open("rb") as lines, copy.open("wb") as new:
        for line in lines:
            with suppress(ValueError, RecursionError):  # The reader says what is wrong with the line.
                line = json.dumps(with_files_inline(json.loads(line), folder)).encode() + b"\n"
            new.write(line)
    return replace(file, path=copy)


def _gather(data: Data, work: Path, earlier: dict[str, Any] | None) -> Gathered:
    if data.source == "hf":
        return _from_hub(data, work, earlier)
    if data.source == "lighthouse":
        return _from_ipfs(data, work)
    root = write_sample_corpus(work) if data.source == "synthetic" else data_root(data)
    return Gathered(find_files(data, root), unread_files(data, root))


def gather(data: Data, work: Path, earlier: dict[str, Any] | None = None) -> Gathered:
    """Downloads go to `work`. A generation keeps the commit of its `earlier` origin, even when the branch moves on."""
    check_source(data)
    found = _gather(data, work, earlier)
    refuse_future(file.name for file in found.files)
    if not data.image_folder or data.source not in ("hf", "local"):
        return found
    folder = Path(data.image_folder)
    return replace(found, files=[_with_images(f, folder, work / f"{n}.jsonl") for n, f in enumerate(found.files)])
