"""Shard files: tar archives of prefix trees, with the member names and fixed metadata of 1.x."""

import io
import json
import math
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.model.encoding.forest import Forest
from mindxtrain_assets.model.encoding.tree import Sequence, Tree

TREES_PER_SHARD = 1024
INDEX = "index.json"


def _to_member(tree: Tree) -> dict[str, Any]:
    sequences = [
        {
            "row_id": sequence.row_id,
            "shared": shared,
            "length": len(sequence.tokens),
            "answer_start": sequence.answer_start,
            "last_token": sequence.tokens[-1],
        }
        | ({"rejected": True} if sequence.is_rejected else {})
        | ({"images": sequence.images} if sequence.images else {})
        for sequence, shared in zip(tree.sequences, tree.shared, strict=True)
    ]
    return {"input_ids": tree.tokens, "sequences": sequences}


def _from_member(member: dict[str, Any]) -> Iterator[Sequence]:
    inputs: list[int] = []
    at = 0
    for entry in member["sequences"]:
        chain = entry["length"] - 1 - entry["shared"]
        inputs = inputs[: entry["shared"]] + member["input_ids"][at : at + chain]
        at += chain
        more = entry.get("rejected", False), tuple(entry.get("images", ()))
        yield Sequence(entry["row_id"], (*inputs, entry["last_token"]), entry["answer_start"], *more)


def write_shards(forest: Forest, pieces: list[slice], folder: Path, at_least: int) -> list[Path]:
    count = min(len(pieces), max(at_least, math.ceil(len(pieces) / TREES_PER_SHARD)))
    paths = [folder / f"shard-{number:05}.tar" for number in range(count)]
    for number, path in enumerate(paths):
        with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
            for index, tree in enumerate(map(forest.tree, pieces[number::count])):
                data = to_json_line(_to_member(tree)).encode()
                member = tarfile.TarInfo(f"sample-{number:05}-{index:06}.json")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return paths


def read_shards(folder: Path) -> Iterator[Sequence]:
    for path in sorted(folder.glob("shard-*.tar")):
        with tarfile.open(path) as archive:
            for member in archive:
                if file := archive.extractfile(member):
                    yield from _from_member(json.load(file))
