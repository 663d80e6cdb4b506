"""A split of a Hugging Face dataset, at one commit, as a JSONL file."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.data.reading.images import to_uri
from mindxtrain_assets.data.reading.parquet_rows import without_padding
from mindxtrain_assets.data.sources import Gathered, SourceFile, asked_for
from mindxtrain_assets.recipe.data import Data


def _unavailable(data: Data, error: Exception) -> InputError:
    detail = " ".join(redact(str(error)).split())[:400] or first_line(error)
    return InputError(
        f"data.hf_id: cannot read {data.hf_id}: {detail}\nCheck data.hf_id, data.hf_config, data.split, "
        "data.revision and the network. A private or gated dataset needs HF_TOKEN."
    )


def resolve_commit(data: Data) -> str | None:
    """The commit that `data.revision` names. None for a folder on this machine."""
    from huggingface_hub import HfApi

    if Path(data.hf_id).is_dir():
        return None
    try:
        return HfApi().dataset_info(data.hf_id, revision=data.revision, timeout=60).sha
    except Exception as error:  # The Hub client passes on its HTTP library's errors as well as its own.
        raise _unavailable(data, error) from None


def _with_media_encoded(feature: Any) -> Any:
    """Images stay as their files had them. `decode(False)` would also leave fields of mixed shape as JSON strings."""
    from datasets import Json

    if isinstance(feature, dict):
        return {name: _with_media_encoded(each) for name, each in feature.items()}
    if hasattr(feature, "feature"):
        return replace(feature, feature=_with_media_encoded(feature.feature))
    return replace(feature, decode=False) if hasattr(feature, "decode") and not isinstance(feature, Json) else feature


def _rows(data: Data, commit: str | None) -> Iterator[dict[str, Any]]:
    from datasets import Features, load_dataset

    try:
        dataset = load_dataset(data.hf_id, data.hf_config, split=data.split, revision=commit, streaming=data.streaming)
        stream = dataset if data.streaming else dataset.to_iterable_dataset()
        if stream.features:
            stream = stream.cast(Features(_with_media_encoded(stream.features)))
        yield from islice(stream, data.max_samples)
    except Exception as error:  # Each file format has a loader with errors of its own.
        raise _unavailable(data, error) from None


def _plain(value: Any) -> Any:
    return to_uri(value) if isinstance(value, bytes) else str(value)


def gather(data: Data, work: Path, earlier: dict[str, Any] | None) -> Gathered:
    """Downloads the split. A generation keeps the commit of its `earlier` origin, even when the branch moves on."""
    is_same = earlier and all(earlier["asked"].get(key) == getattr(data, key) for key in ("hf_id", "revision"))
    commit = earlier["pinned_to"] if earlier and is_same else resolve_commit(data)
    with (path := work / "rows.jsonl").open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(without_padding(row), default=_plain) + "\n" for row in _rows(data, commit))
    dataset = f"{data.hf_id}@{commit}" if commit else Path(data.hf_id).absolute().name
    name = "/".join(filter(None, ["hf", dataset, data.hf_config, f"{data.split}.jsonl"]))
    origin = {"asked": asked_for(data), "pinned_to": commit}
    return Gathered([SourceFile(path, name, dataset.partition("@")[0])], origin=origin)
