"""Finds a text in all that the home stores, and gives each find an id by which it can be purged."""

import gzip
import json
import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any, cast

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.core.packs import stored_lines
from mindxtrain_assets.core.row_lines import lines_in, texts_in
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.data.bundles import Copy
from mindxtrain_assets.data.conversation import ID_LENGTH, Conversation, all_messages, text_id
from mindxtrain_assets.data.parsed import PARSED, to_conversation
from mindxtrain_assets.data.reading.decoding import BAD_BYTES, as_text
from mindxtrain_assets.data.reading.read import call_id
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.metrics.exchanges import answer_text
from mindxtrain_assets.metrics.report import SAMPLES
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.pipeline.shared_files import snapshots_in
from mindxtrain_assets.provenance.artifacts import LEARNED
from mindxtrain_assets.provenance.record import record_path
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.registry.audit.holdings import members_of, said_in, source_names
from mindxtrain_assets.registry.audit.quick_test import quick_test
from mindxtrain_assets.registry.audit.rows import LinesRead, stored_rows
from mindxtrain_assets.registry.audit.trace import trace
from mindxtrain_assets.registry.captured import captured_files
from mindxtrain_assets.stages.dream_snapshot.build import fields_of

_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_BLOCK = 1 << 22
Find = dict[str, Any]
Source = tuple[Copy, str, Fields]
"""With a name that it was read under, and how."""


def _spellings(text: str) -> Iterator[str]:
    """As stored; without CSV's doubled quotes; and without JSON's escapes, which nest where a string holds JSON."""
    yield unicodedata.normalize("NFC", text)
    if '""' in text:
        yield unicodedata.normalize("NFC", text.replace('""', '"'))
    for _ in range(3):
        if text == (text := _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes.group()}"'), text)):
            return
        yield unicodedata.normalize("NFC", text)


def pattern_for(text: str) -> re.Pattern[str]:
    if not text.strip():
        raise InputError("The text to search for is empty.")
    return re.compile(re.escape(unicodedata.normalize("NFC", text)), re.IGNORECASE)


def _excerpt(texts: Iterator[str], wanted: re.Pattern[str]) -> str | None:
    for text in filter(wanted.search, texts):
        text = redact(text.replace(BAD_BYTES, "\ufffd").encode(errors="replace").decode())
        start, end = match.span() if (match := wanted.search(text)) else (0, 0)
        return " ".join(text[max(0, start - 60) : end + 60].split())
    return None


def _parts(conversation: Conversation) -> Iterator[str]:
    for message in all_messages(conversation):
        yield from (message["content"], answer_text(message))
        yield from (
            value for key, value in message.items() if key not in ("role", "content") and isinstance(value, str)
        )
    yield from _spellings(json.dumps(conversation["tools"], ensure_ascii=False)) if "tools" in conversation else ()


def _whole_file(copy: Copy, overlap: int) -> Iterator[str]:
    """In blocks, so that no size of file or line is too large."""
    with copy.open("rb") as raw, suppress(EOFError, gzip.BadGzipFile, zlib.error):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        head, block = file.read(4), ""
        file.seek(0)
        text = as_text(file, head)
        while more := text.read(_BLOCK):
            yield from _spellings(block := block[-overlap:] + more)


def in_source(source: Source, wanted: re.Pattern[str], known: set[str]) -> Iterator[tuple[str, Find]]:
    """Rows, by keys that are not read too; lines that are no rows; and at last the file itself, as for its header."""
    copy, name, fields = source
    with copy.open("rb") as file:
        may_be_parquet = file.read(4).startswith((b"PAR1", b"\x1f\x8b"))
    anywhere = _excerpt(_whole_file(copy, 20 * len(wanted.pattern)), wanted)
    is_placed = False
    for read in read_rows(copy, name, fields) if anywhere or may_be_parquet else ():
        if excerpt := _excerpt(_spellings(read.text or ""), wanted):
            is_placed = True
            found = next(
                (each for each in (read.row_id, *read.former_ids) if each in known),
                call_id(read.metadata) or read.row_id or read.text_id,
            )
            what = "a part of the row that is not trained" if read.row_id else "a line that cannot be read"
            what = "a logged call" if read.metadata and not (read.row_id and read.row_id in known) else what
            yield str(found), {"excerpt": excerpt, "found_in": what, "sources": [{"file": name, "line": read.line}]}
    if anywhere and not is_placed:
        place = [{"file": name, "line": 1}]
        yield copy.name[:ID_LENGTH], {"excerpt": anywhere, "found_in": "a file, outside its rows", "sources": place}


def stored_sources(home: Path, may_hold: Callable[[bytes], bool] = bool) -> Iterator[Source]:
    """Each content once. A small one is left out unless it `may_hold` what is sought."""
    folders = [home / "sources", *(snapshot / "sources" for snapshot in snapshots_in(home))]
    entries = (entry for folder in folders if folder.is_dir() for entry in os.scandir(folder))
    # A purge leaves a bundle its name, and makes it smaller.
    files = {(entry.name, entry.stat().st_size): entry.path for entry in entries if not entry.name.startswith(".")}
    names_in, fields_in, seen = cache(source_names), cache(fields_of), set()
    for (_, size), path in files.items():
        for copy in members_of(Path(path)):
            if copy.name not in seen and ((size > _BLOCK and not copy.span) or may_hold(copy.read_bytes())):
                snapshot = copy.path.parent.parent
                yield copy, names_in(snapshot).get(copy.name, [f"sources/{copy.name}"])[0], fields_in(snapshot)
            seen.add(copy.name)
    for call in captured_files(home):
        with suppress(FileNotFoundError):
            if may_hold(data := call.read_bytes()) and (digest := digest_bytes(data)) not in seen:
                yield Copy(call, digest), call.name, NO_FIELDS


def _unseen_parts(run: RunFolder, seen: set[tuple[str, int]]) -> Iterator[Path]:
    """Those of its parts, checked, that no generation before it in the search has had."""
    digests = getattr(run.record("dream_snapshot"), "files", {})
    entries = sorted(os.scandir(run.of("dream_snapshot") / PARSED), key=lambda entry: entry.name)
    parts = {(digests.get(f"snapshot/{PARSED}/{e.name}", ""), e.stat().st_size): e.path for e in entries}
    if unseen := [path for key, path in parts.items() if key not in seen]:
        run.require("dream_snapshot", only=f"snapshot/{PARSED}")
    seen.update(parts)
    return map(Path, unseen)


def _rows_to_search(
    home: Path, may_hold: Callable[[bytes], bool], known: set[str]
) -> Iterator[tuple[str, Conversation]]:
    """Adds the id of every stored row to `known`."""
    seen: set[tuple[str, int]] = set()
    for run in reversed(generations_in(home)):
        if record_path(run.path, "dream_snapshot").exists() and (run.of("dream_snapshot") / PARSED).is_dir():
            for row_id, text in (each for path in _unseen_parts(run, seen) for each in texts_in(lines_in(path))):
                known.add(row_id)
                if b'"tool' in text or may_hold(text):  # Tools and their calls are searched in another spelling.
                    yield row_id, to_conversation(text)
        else:
            for row_id, conversation in stored_rows(run):
                known.add(row_id)
                yield row_id, conversation


def stored_answers(home: Path) -> Iterator[tuple[str, Path, int]]:
    """What models answered in evaluation, with file and line."""
    for path in sorted([*home.glob(f"runs/*/eval/{SAMPLES}"), *home.glob(f"superseded/*/*/eval/{SAMPLES}")]):
        with suppress(ValueError, KeyError, TypeError):  # A run of 1.x may have another file of this name.
            for line, sample in enumerate(read_jsonl(path), 1):
                yield from ((text, path.relative_to(home), line) for text in said_in(sample))


def search(home: Path, text: str) -> list[Find]:
    """In any letter case. The answers of models are listed only where no row accounts for the text."""
    wanted = pattern_for(text)
    found: dict[str, Find] = {}
    known: set[str] = set()
    may_hold = quick_test(text)
    for row_id, conversation in _rows_to_search(home, may_hold, known):
        if row_id not in found and (excerpt := _excerpt(_parts(conversation), wanted)):
            found[row_id] = {"excerpt": excerpt, "found_in": "a row"}
    for source in stored_sources(home, may_hold):
        for row_id, find in in_source(source, wanted, known):
            found.setdefault(row_id, find)
    for said, path, line in () if found else stored_answers(home):
        if excerpt := _excerpt(iter([said]), wanted):
            place = [{"file": path.as_posix(), "line": line}]
            found[text_id(said)] = {"excerpt": excerpt, "found_in": "a model's answer", "sources": place}
    rows = (row for row in trace(home, found) if not row["purged"])
    return [row | found[row["row_id"]] | ({"sources": row["sources"]} if row["sources"] else {}) for row in rows]


def _stored_ids(home: Path) -> Iterator[str]:
    """Of what is stored but is no row of a generation. This reads every source file again."""
    yield from (text_id(said) for said, _, _ in stored_answers(home))
    for copy, name, fields in stored_sources(home):
        yield copy.name[:ID_LENGTH]
        yield from (each for read in read_rows(copy, name, fields) for each in read.ids)


def full_id(home: Path, given: str) -> str:
    """The one id that begins with `given`."""
    start = given.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{8,32}", start):
        raise InputError(f"{given!r} is not a row id: give 8 to 32 hex digits, from `audit rows` or `audit search`.")
    known: set[str] = set()
    lines, listed = LinesRead(lambda row_id: row_id.startswith(start)), set[bytes]()
    for run in generations_in(home):
        known.update(line["row_id"] for line in lines.by(run))
        # An ancestor that read the row may have been deleted since.
        learned = (
            stored_lines(run.checked("checkpoint", LEARNED)) if record_path(run.path, "checkpoint").exists() else []
        )
        listed.update(new := list(filterfalse(listed.__contains__, learned)))
        if f'"{start}'.encode() in b"".join(new):
            known.update(row_id for row_id in run.learned().row_ids if row_id.startswith(start))
        if start in known:
            break
    known = known or {row_id for row_id in Registry(home).read().tombstones if row_id.startswith(start)}
    known = known or {row_id for row_id in _stored_ids(home) if row_id.startswith(start)}
    if not known:
        raise InputError(f"No generation in {shown(home)} has read the row {start}. Find it with `audit search TEXT`.")
    if len(known) > 1:
        raise InputError(f"{len(known)} rows begin with {start}. Give more of the id.")
    return known.pop()
