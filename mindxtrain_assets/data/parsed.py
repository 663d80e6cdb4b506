"""`snapshot/parsed/`: the rows of the source files in canonical form, in parts that generations share.

A part covers the dreams of one hour, or one undated file. A new cycle therefore adds parts and changes none.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import from_json

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import beside, link_or_copy, read_jsonl, to_json_line
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.machine import usable_cores
from mindxtrain_assets.core.row_lines import TEXT, lines_in, texts_in
from mindxtrain_assets.core.secrets import redact, secret_in
from mindxtrain_assets.data.bundles import Blobs, Copy
from mindxtrain_assets.data.conversation import (
    Conversation,
    all_messages,
    answer_turns,
    conversation_in,
    kind_of,
    prompt_id,
    row_id,
)
from mindxtrain_assets.data.reading import reader
from mindxtrain_assets.data.reading.read import Read, call_id, subject_digests
from mindxtrain_assets.data.sources import written_at
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.recipe.data import Fields

PARSED = "parsed"
REDACTED_COPIES = "redacted"
"""A folder of the cache."""
FILES = "files.json"
ROWS = "rows.jsonl"
"""Beside the parts: the id and place of every row, without text."""
WHOLE = "conversations.jsonl"
"""In place of the parts, in a snapshot of version 1."""
TRANSFORMED_ID = "transformed_id"
# Below this, starting worker processes costs more than it saves.
PARALLEL_BYTES = 16_000_000
MOST_REPEATED = 50
File = dict[str, Any]
T = TypeVar("T")


def _all_text(conversation: Conversation) -> str:
    messages = all_messages(conversation)
    texts = [message[key] for message in messages for key in ("content", "reasoning_content") if key in message]
    data = [conversation.get("tools"), *(message.get("tool_calls") for message in messages)]
    return "\n:\n".join([*texts, *(json.dumps(each, ensure_ascii=False) for each in data if each)])


def _logged_facts(read: Read) -> dict[str, Any]:
    """A logged call's metadata, with digests for its user and session; and the ids of the calls that it repeats."""
    if (about := read.metadata) is None:
        return {}
    facts = {
        "time": about.time,
        "model": about.model and redact(about.model),
        "score": about.score,
        "call_id": call_id(about),
    }
    text = read.conversation
    ends = answer_turns(text)[-MOST_REPEATED - 1 : -1] if text and kind_of(text) == "chat" else []
    repeats = [row_id({**text, "messages": text["messages"][: end + 1]}) for end in ends if text]
    return facts | subject_digests(about) | {"repeats": repeats}


def facts_of(read: Read) -> dict[str, Any]:
    """What curation and dbt need to know of a row. It holds none of the row's text."""
    others: dict[str, Any] = {"former_ids": list(read.former_ids), "text_id": read.text_id}
    others |= {TRANSFORMED_ID: read.transformed_id, "left_out_by": read.left_out_by}
    others |= {"cause": read.cause} | _logged_facts(read)
    if (conversation := read.conversation) is None:
        ids, marks = {"line": read.line, "row_id": None, "prompt_id": None, "reason": read.reason}, others
    else:
        kind, secret = kind_of(conversation), secret_in(_all_text(conversation))
        marks = {"kind": None if kind == "chat" else kind, "secret": secret, "unused": list(read.unused)} | others
        ids = {"line": read.line, "row_id": read.row_id, "prompt_id": prompt_id(conversation), "reason": None}
    return ids | {key: value for key, value in marks.items() if value or value == 0}


def read_facts(snapshot: Path) -> Iterator[dict[str, Any]]:
    """The lines of its `ROWS`. Pydantic parses them three times as fast as the standard library."""
    return read_jsonl(snapshot / ROWS, from_json)


def former_ids_in(facts: dict[str, Any]) -> list[str]:
    """The ids that a row has under other readings. Snapshots of versions 2 and 3 list one."""
    return [facts["former_id"]] if "former_id" in facts else list(facts.get("former_ids", ()))


def ids_in(facts: dict[str, Any]) -> set[str]:
    """All the ids of a line. A tombstone on any of them holds for it."""
    ids = (facts["row_id"], facts.get("text_id"), facts.get(TRANSFORMED_ID), *former_ids_in(facts))
    return set(filter(None, ids))


def is_among(facts: dict[str, Any], ids: Collection[str]) -> bool:
    return bool(ids) and any(each in ids for each in ids_in(facts))


def in_parts(files: Iterable[T], name_of: Callable[[T], str]) -> list[list[T]]:
    """Groups the files by part: the oldest hour first, then the undated files."""
    hours, undated = defaultdict(list), []
    for file in files:
        if when := written_at(name_of(file)):
            hours[when.date(), when.hour].append(file)
        else:
            undated.append([file])
    return [hours[hour] for hour in sorted(hours)] + undated


def part_path(snapshot: Path, number: int) -> Path:
    return snapshot / PARSED / f"{number:06}.jsonl"


@dataclass(frozen=True)
class Parsing:
    """All that decides a part, beside its files."""

    fields: Fields
    purged: frozenset[str]
    transforms: tuple[str, ...]
    code_digests: tuple[str, ...]
    subjects: frozenset[str] = frozenset()
    """Those that were forgotten."""

    def cache_key(self) -> list[Any]:
        transforms = [*self.transforms, *self.code_digests]
        return [
            reader.VERSION,
            self.fields.model_dump(mode="json"),
            sorted(self.purged),
            *transforms,
            *sorted(self.subjects),
        ]


def _write_part(files: list[File], copies: list[Copy], parsing: Parsing, path: Path) -> str:
    stored, purged, transforms = set(), parsing.purged, Transforms(parsing.transforms)
    with path.open("w", encoding="utf-8", newline="\n") as part:
        for number, (file, copy) in enumerate(zip(files, copies, strict=True)):
            for read in reader.read_rows(copy, file["file"], parsing.fields):
                if read.stops_run:
                    raise InputError(read.stop_message(file["file"]))
                read = read.with_subjects(parsing.subjects)
                if not purged or read.ids.isdisjoint(purged):
                    read = transforms.apply(read, file["file"])
                line = {"source": number} | facts_of(read)
                if read.conversation and read.row_id not in stored and not is_among(line, purged):
                    stored.add(read.row_id)
                    line.update(read.conversation)
                part.write(to_json_line(line))
    path.chmod(0o444)
    return digest_file(path)


def _take(kept: Path | None, path: Path) -> bool:
    """Links a kept part, which is named `<key>.<digest>`, if it still has that digest."""
    with suppress(FileNotFoundError):
        if kept:
            link_or_copy(kept, path)
            if digest_file(path) == kept.suffix[1:]:
                return True
            path.unlink()
    return False


def place_parts(parts: list[list[File]], blobs: Blobs, parsing: Parsing, snapshot: Path, cache: Path) -> int:
    """Links the parts that an earlier generation made, and writes the others. Returns how many files it parsed."""
    for folder in (snapshot / PARSED, cache / PARSED):
        folder.mkdir(parents=True, exist_ok=True)
    kept, waiting, common = {path.stem: path for path in (cache / PARSED).iterdir()}, [], parsing.cache_key()
    for number, files in enumerate(parts):
        key = digest_json([common, [(file["blake3"], reader.ending_of(file["file"])) for file in files]])
        if not _take(kept.get(key), path := part_path(snapshot, number)):
            waiting.append((key, files, path))
    is_large = len(waiting) > 1 and sum(file["bytes"] for _, files, _ in waiting for file in files) > PARALLEL_BYTES
    tasks = [(files, [blobs.copy_of(file["blake3"]) for file in files], parsing, path) for _, files, path in waiting]
    if is_large:
        from joblib import Parallel, delayed

        digests = Parallel(min(usable_cores(), 8))(delayed(_write_part)(*task) for task in tasks)
    else:
        digests = [_write_part(*task) for task in tasks]
    for (key, _, path), digest in zip(waiting, digests, strict=True):
        link_or_copy(path, partial := beside(cache / PARSED / key))
        partial.replace(cache / PARSED / f"{key}.{digest}")
    return sum(len(files) for _, files, _ in waiting)


def text_files(snapshot: Path) -> list[Path]:
    return [*sorted(snapshot.glob(f"{PARSED}/*.jsonl")), *snapshot.glob(WHOLE)]


def to_conversation(text: bytes) -> Conversation:
    """From what follows `TEXT` in a stored line."""
    return conversation_in(json.loads(b"{" + TEXT[1:] + text))


def read_conversations(snapshot: Path, wanted: Container[str] | None = None) -> Iterator[tuple[str, Conversation]]:
    """Each stored conversation once, with its id. Only those that are `wanted` are parsed."""
    seen = set()
    for path in text_files(snapshot):
        for own, text in texts_in(lines_in(path)):
            if own not in seen and (wanted is None or own in wanted):
                seen.add(own)
                yield own, to_conversation(text)
