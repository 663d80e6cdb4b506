"""Shard files: tar archives of prefix trees, with the member names and fixed metadata of 1.x."""

import io
import json
import math
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mindxtrain_assets.model.encoding.forest import WIDTH, Entry, Forest
from mindxtrain_assets.model.encoding.tree import Sequence

TREES_PER_SHARD = 1024
INDEX = "index.json"


def _to_member(tokens: tuple[int, ...], entries: list[tuple[Entry, int]]) -> dict[str, Any]:
    sequences = []
    for (inputs, last_token, row_id, answer_start, is_rejected, images), shared in entries:
        sequence = {
            "row_id": row_id,
            "shared": shared,
            "length": len(inputs) // WIDTH + 1,
            "answer_start": answer_start,
            "last_token": last_token,
        }
        if is_rejected:
            sequence["rejected"] = True
        if images:
            sequence["images"] = images
        sequences.append(sequence)
    return {"input_ids": tokens, "sequences": sequences}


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
                data = to_json(_to_member(*tree)) + b"\n"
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
