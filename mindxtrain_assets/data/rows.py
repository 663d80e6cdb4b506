"""The rows of a `dream_corpus` artifact, as later stages read them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Literal, TypedDict

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.packs import read_stored
from mindxtrain_assets.data.conversation import Conversation, with_an_answer
from mindxtrain_assets.data.parsed import read_conversations

INDEX, LEDGER = "index.json", "ledger.jsonl"
MOST_INHERITED = 4000
GOLDEN = "golden"
HELD_OUT = ("holdout", "newest", GOLDEN)
"""The splits on the hold-out's side."""
Side = Literal["train", "holdout"]


class Place(TypedDict):
    file: str
    line: int


class Row(Conversation):
    row_id: str
    prompt_id: str
    split: str
    agent: str
    first_seen: str | None
    sources: list[Place]


def read_side(corpus: Path, side: Side) -> Iterator[Row]:
    """The training or held-out rows. Every held-out row comes with a prompt and an answer."""
    rows = read_jsonl(corpus / f"{side}.jsonl")
    return map(with_an_answer, rows) if side == "holdout" else rows


def desirable(rows: Iterable[Row]) -> list[Row]:
    """Those whose answers may serve as references."""
    return [row for row in rows if "label" not in row]


def read_inherited(corpus: Path, snapshot: Path, most: int = MOST_INHERITED) -> Iterator[Row]:
    """Up to `most` of the rows that the parent has learned: the newest of each agent, with the agents taking turns."""
    lines_of = defaultdict(list)
    for line in filter(None, reversed(read_stored(corpus / "inherited.jsonl").split(b"\n"))):
        lines_of[line.partition(b',"agent":')[2].partition(b',"first_seen":')[0]].append(line)
    drawn = islice(filter(None, chain.from_iterable(zip_longest(*lines_of.values()))), most)
    rows = {row["row_id"]: row for row in map(json.loads, drawn)}
    return (rows[row_id] | text for row_id, text in (read_conversations(snapshot, rows) if rows else ()))


def draw_prompts(rows: Iterable[Row], most: int | None) -> list[Row]:
    """The rows of up to `most` prompt groups, taken in hash order from each split in turn."""
    groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["split"]][row["prompt_id"]].append(row)
    queues = [[split[prompt] for prompt in sorted(split)] for _, split in sorted(groups.items())]
    in_turn = [group for group in chain.from_iterable(zip_longest(*queues)) if group]
    return list(chain.from_iterable(in_turn[:most]))
