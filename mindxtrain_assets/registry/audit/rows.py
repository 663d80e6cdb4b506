"""Which rows are in a generation, and where their text is stored."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.packs import stored_lines
from mindxtrain_assets.core.row_lines import id_in
from mindxtrain_assets.data.conversation import Conversation, conversation_in
from mindxtrain_assets.data.parsed import PARSED, WHOLE, read_conversations
from mindxtrain_assets.data.rows import HELD_OUT
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.record import record_path
from mindxtrain_assets.provenance.signing.tombstones import kept_for
from mindxtrain_assets.stages.dream_snapshot.build import ROWS

FATES = "corpus/ledger.jsonl"


def fates(run: RunFolder) -> Iterator[dict[str, Any]]:
    """Every line that the generation read, with its file, row id and fate."""
    return read_jsonl(run.checked("dream_corpus", FATES)) if run.record("dream_corpus") else iter(())


def _lines_read(run: RunFolder) -> list[bytes]:
    """Those of its ledger. A generation that stopped before its corpus has only the snapshot's list, without fates."""
    for asset, name in (("dream_corpus", FATES), ("dream_snapshot", f"snapshot/{ROWS}")):
        if record_path(run.path, asset).exists():
            return stored_lines(run.checked(asset, name))
    return []


class LinesRead(dict[bytes, dict[str, Any] | None]):
    """Picks the lines with a wanted row id. Generations repeat most lines, so each distinct one is looked at once."""

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self.is_wanted = is_wanted

    def __missing__(self, line: bytes) -> dict[str, Any] | None:
        row_id = id_in(line)
        self[line] = found = {"fate": "read"} | json.loads(line) if row_id and self.is_wanted(row_id) else None
        return found

    def by(self, run: RunFolder) -> Iterator[dict[str, Any]]:
        return filter(None, map(self.__getitem__, _lines_read(run)))


def stored_rows(run: RunFolder) -> Iterator[tuple[str, Conversation]]:
    if (record := run.record("dream_snapshot")) is None:
        return
    snapshot, place = run.of("dream_snapshot"), WHOLE if f"snapshot/{WHOLE}" in record.files else PARSED
    if place == PARSED or (snapshot / WHOLE).exists():
        run.require("dream_snapshot", only=f"snapshot/{place}")
        yield from read_conversations(snapshot)
    elif run.record("dream_corpus"):  # gc has freed the snapshot's one file.
        for name in ("corpus/train.jsonl", "corpus/holdout.jsonl"):
            yield from ((row["row_id"], conversation_in(row)) for row in read_jsonl(run.checked("dream_corpus", name)))


def _texts(runs: list[RunFolder], wanted: Collection[str]) -> dict[str, Conversation]:
    found: dict[str, Conversation] = {}
    for run in runs:
        if len(found) < len(wanted):
            found |= {row_id: text for row_id, text in stored_rows(run) if row_id in wanted}
    return found


def _learned(run: RunFolder) -> Learned:
    """Before there is a checkpoint: what it is going to be trained on."""
    if run.record("checkpoint"):
        return run.learned()
    if run.record("packed_shards"):
        return Learned(trained=read_json(run.checked("packed_shards", "shards/index.json"))["row_ids"])
    return Learned(trained=tuple(line["row_id"] for line in fates(run) if line["fate"] == "train"))


def rows_of(run: RunFolder, everything: bool = False) -> Iterator[dict[str, Any]]:
    """Trained, inherited and held-out rows. With `everything`, also the distinct rows that were left out."""
    run.require("dream_corpus", only=FATES)
    learned = _learned(run)
    if not learned.is_known:
        raise InputError(f"The checkpoint of {run.name} was imported, so its rows are unknown.")
    trained_by = {row: name for name, rows in learned.inherited.items() for row in rows}
    splits = dict.fromkeys([*learned.trained, *trained_by], "train")
    sources = defaultdict(list)
    for line in fates(run):
        sources[line["row_id"]].append({"file": line["file"], "line": line["line"]})
        if line["fate"] in HELD_OUT or (everything and line["row_id"] and line["fate"] != "duplicate"):
            splits.setdefault(line["row_id"], "set_aside" if line["fate"] == "train" else line["fate"])
    ancestors = [known for known in generations_in(run.home) if known.name in learned.inherited]
    if gone := splits.keys() - sources.keys():  # Their files have left the source since an ancestor read them.
        for ancestor in ancestors:
            for line in fates(ancestor):
                if line["row_id"] in gone and trained_by.get(line["row_id"]) == ancestor.name:
                    sources[line["row_id"]].append({"file": line["file"], "line": line["line"]})
    texts = _texts(
        [run, *ancestors], splits.keys() - kept_for(run.home).purged
    )  # A read-only copy may still hold them.
    for row_id, split in splits.items():
        row = {"row_id": row_id, "split": split, "sources": sources[row_id], **texts.get(row_id, {"messages": None})}
        yield row | ({"inherited_from": trained_by[row_id]} if row_id in trained_by else {})
