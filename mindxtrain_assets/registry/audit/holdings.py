"""Finds the files of a run folder that hold the text of some rows.

Nothing is checked against digests here: text must be found in a damaged file too.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.packs import last_pack, stored_lines
from mindxtrain_assets.core.row_lines import TEXT, id_in, lines_in
from mindxtrain_assets.data.bundles import Copy, copies_in
from mindxtrain_assets.data.conversation import ID_LENGTH, all_messages, answer_turns, text_id, with_an_answer
from mindxtrain_assets.data.parsed import FILES, TRANSFORMED_ID, former_ids_in, ids_in, text_files
from mindxtrain_assets.data.reading.decoding import BAD_BYTES
from mindxtrain_assets.data.reading.read import Read
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.metrics.exchanges import answer_text, question_id
from mindxtrain_assets.metrics.report import CONFUSION, CONTENDERS, SAMPLES
from mindxtrain_assets.provenance.artifacts import CHECKPOINT, LEARNED, QUANTIZED_MODEL, RECORDS
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.registry.audit.users_files import asset_of, users_files_from
from mindxtrain_assets.stages.dream_snapshot.build import ROWS, fields_of

_ID = re.compile(rb"\b[0-9a-f]{32}\b")
_READ_AS_TODAY_SINCE = 6
"""Raise it with `reader.VERSION`: it is the first version of the snapshot that reads rows as today's does."""


@dataclass(frozen=True)
class Place:
    row_ids: frozenset[str]
    holds: Callable[[bytes], bool] | None = None
    """The test for a line to drop."""
    members: frozenset[str] = frozenset()
    """The digests to drop from a bundle. With neither, the whole file goes."""

    @property
    def is_whole(self) -> bool:
        return not (self.holds or self.members)


def _lines(path: Path) -> Iterator[bytes]:
    if path.is_file():
        yield from lines_in(path)


def _list(path: Path) -> list[bytes]:
    """The lines of a file without row text, which gc may have packed. None if it cannot be read."""
    with suppress(OSError, MismatchError):
        return stored_lines(path)
    return []


def _parsed(lines: Iterable[bytes]) -> Iterator[Any]:
    for line in lines:
        with suppress(ValueError):
            yield json.loads(line)


def source_names(snapshot: Path) -> dict[str, list[str]]:
    """For each digest, the names under which that file was read."""
    names = defaultdict(list)
    with suppress(OSError, ValueError, KeyError, TypeError, MismatchError):
        for file in read_json(snapshot / FILES)["files"]:
            names[file["blake3"]].append(file["file"])
    return dict(names)


def members_of(path: Path) -> list[Copy]:
    """A damaged bundle stands as one file."""
    try:
        return copies_in(path)
    except MismatchError:
        return [Copy(path, path.name)]


def source_copies(snapshot: Path) -> dict[Copy, list[str]]:
    """Each stored source file, with the names under which it was read."""
    names, paths = source_names(snapshot), sorted(snapshot.glob("sources/*"))
    return {copy: names.get(copy.name, [copy.name]) for path in paths for copy in members_of(path)}


def _is_read_as_today(folder: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError):
        version = read_json(folder / RECORDS / "dream_snapshot.json")["cause"]["stage_version"]
        return bool(version >= _READ_AS_TODAY_SINCE)
    return False


def said_in(sample: dict[str, Any]) -> list[str]:
    return [sample[who]["text"] for who in CONTENDERS if who in sample]


class Holdings:
    """Call `look` on every folder first, since one folder may repeat an answer whose row is in another."""

    def __init__(self, row_ids: Iterable[str], answers: Iterable[str] = ()) -> None:
        self.row_ids = frozenset(row_ids)
        self.answers = set(answers)
        """The rows' answers, each by its `text_id`."""
        self._questions: set[str] = set()
        self._read: dict[tuple[str, Fields], list[Read]] = {}
        self._fields_of = cache(fields_of)

    def _among(self, data: bytes) -> frozenset[str]:
        return self.row_ids.intersection(map(bytes.decode, _ID.findall(data)))

    def _whose_text(self, line: bytes) -> frozenset[str]:
        ids, has_text, _ = line.partition(TEXT)
        return self._among(ids) if has_text else frozenset()

    def _has_its_text(self, line: bytes) -> bool:
        return bool(self._whose_text(line))

    def _texts(self, folder: Path) -> dict[Path, list[bytes]]:
        paths = [*sorted(folder.glob("corpus/*.jsonl")), *text_files(folder / "snapshot")]
        return {path: lines for path in paths if (lines := list(filter(self._has_its_text, _lines(path))))}

    def look(self, folder: Path) -> None:
        for lines in self._texts(folder).values():
            for row in map(with_an_answer, _parsed(lines)):
                self._questions.update(question_id(row, turn) for turn in answer_turns(row))
                said = (message for message in all_messages(row) if message["role"] == "assistant")
                self.answers.update(text_id(answer_text(message)) for message in said)

    def _reads(self, copy: Copy, name: str) -> list[Read]:
        """Of a source file, the rows that are sought and the lines that are no rows."""
        if (key := (copy.name, self._fields_of(copy.path.parent.parent))) not in self._read:
            self._read[key] = [
                each for each in read_rows(copy, name, key[1]) if not each.row_id or each.ids & self.row_ids
            ]
        return self._read[key]

    def _listed(self, folder: Path) -> Iterator[dict[str, Any]]:
        return _parsed(filter(self._among, _list(folder / "snapshot" / ROWS)))

    def sources(self, folder: Path) -> dict[Copy, frozenset[str]]:
        """The snapshot's list says which file holds a row. An earlier release's lacks ids, so its files are read."""
        listed: dict[str, set[str]] = defaultdict(set)
        for row in self._listed(folder):
            listed[row["file"]] |= ids_in(row) & self.row_ids
        found, is_current = {}, _is_read_as_today(folder) and bool(_list(folder / "snapshot" / ROWS))
        for copy, names in source_copies(folder / "snapshot").items():
            ids = self.row_ids.intersection([copy.name[:ID_LENGTH]]).union(*(listed[name] for name in names))
            if names == [copy.name]:  # The list of files does not know it, so one of the two is damaged.
                ids = ids.union(*listed.values())
            if not is_current:
                ids = ids.union(*(read.ids & self.row_ids for read in self._reads(copy, names[0])))
            if ids:
                found[copy] = ids
        return found

    def repeated_in(self, sample: dict[str, Any], known: frozenset[str]) -> frozenset[str]:
        """The rows whose text a sample of an evaluation holds.

        A model or a baseline may repeat an answer, but only one of a row that its generation has `known`.
        """
        said = set(map(text_id, said_in(sample)))
        repeats = sample["id"] in self._questions or not said.isdisjoint(self.answers)
        taken = (sample[who].get("row_id") for who in CONTENDERS if who in sample)
        return self.row_ids.intersection(said) | self.row_ids.intersection(taken) | (known if repeats else frozenset())

    def _samples(self, folder: Path, known: frozenset[str]) -> Place | None:
        def ids_in(line: bytes) -> frozenset[str]:
            return next((self.repeated_in(sample, known) for sample in _parsed([line])), frozenset())

        ids = frozenset[str]().union(*map(ids_in, _lines(folder / "eval" / SAMPLES)))
        return Place(ids, lambda line: bool(ids_in(line))) if ids else None

    def in_shards(self, folder: Path) -> dict[Path, frozenset[str]]:
        shards = sorted(folder.glob("shard-*.tar"))
        return {shard: ids for shard in shards if (ids := self._among(shard.read_bytes()))}

    def _source_places(self, folder: Path) -> Iterator[tuple[Path, Place]]:
        found = self.sources(folder)
        for path in dict.fromkeys(copy.path for copy in found):
            own = {copy.name: ids for copy, ids in found.items() if copy.path == path}
            members = frozenset(own if len(own) < len(members_of(path)) else ())
            yield path, Place(frozenset[str]().union(*own.values()), members=members)

    def packed_texts(self, folder: Path) -> list[str]:
        """The packed files that take their text from a line that has to go. Unpack them before it does."""
        if (pack := last_pack(folder)) is None:
            return []
        going = {id_in(line) for lines in self._texts(folder).values() for line in lines}
        absent = (name for name in pack.with_text if going and not (folder / name).exists())
        return [name for name in absent if not going.isdisjoint(map(id_in, pack.lines(name)))]

    def places(self, folder: Path) -> dict[str, Place]:
        """In the order of erasing. The snapshot is last, so that a purge that was cut off can still find the text."""
        texts = {
            path: frozenset[str]().union(*map(self._whose_text, lines)) for path, lines in self._texts(folder).items()
        }
        learned = self._among(b"".join(_list(folder / LEARNED)))
        known = learned.union(*texts.values())
        found = {}
        if place := self._samples(folder, known):
            found = {matrix: Place(place.row_ids)} if (matrix := folder / "eval" / CONFUSION).exists() else {}
            found[folder / "eval" / SAMPLES] = place
        found |= {path: Place(ids) for path, ids in self.in_shards(folder / "shards").items()}
        found |= {path: Place(ids, self._has_its_text) for path, ids in texts.items()}
        found |= self._source_places(folder)
        ours = {path.relative_to(folder).as_posix(): place for path, place in found.items()}
        holders = {asset_of(folder, name) for name in ours} | (
            {CHECKPOINT.name, QUANTIZED_MODEL.name} if learned else set()
        )
        whole = Place(known.union(*(place.row_ids for place in ours.values())))
        return dict.fromkeys(users_files_from(folder, holders), whole) | ours

    def other_readings(self, folders: list[Path]) -> set[str]:
        """The ids that the same rows have in other generations, and the one that no change of `data.fields` alters."""
        lines = [(row, self._fields_of(folder / "snapshot")) for folder in folders for row in self._listed(folder)]
        same = {row["row_id"] for row, _ in lines if row["row_id"]}
        same.update(row["call_id"] for row, _ in lines if "call_id" in row)
        same.update(row["text_id"] for row, fields in lines if fields != NO_FIELDS and "text_id" in row)
        alike = Holdings(row[TRANSFORMED_ID] for row, _ in lines if TRANSFORMED_ID in row)
        if alike.row_ids:  # Other rows that data.transforms turns into the same text.
            same.update(alike.row_ids, (row["row_id"] for folder in folders for row in alike._listed(folder)))
        former = Holdings(each for row, _ in lines for each in former_ids_in(row))
        ways = {fields for _, fields in lines}
        others = (
            each for each in folders if not _is_read_as_today(each) or ways - {self._fields_of(each / "snapshot")}
        )
        in_use = (row["row_id"] for folder in others for row in former._listed(folder)) if former.row_ids else ()
        return same.union(former.row_ids.intersection(in_use)) - self.row_ids

    def cut_off_copies(self, folders: list[Path]) -> set[str]:
        """The ids of lines that are the first part of a row: an earlier copy of its file may end in one."""
        whole: dict[str, set[str]] = defaultdict(set)
        for folder in folders:
            names = source_copies(folder / "snapshot")
            for copy in self.sources(folder):
                whole[names[copy][0]].update(r.text or "" for r in self._reads(copy, names[copy][0]) if r.row_id)
        return {
            str(read.text_id)
            for folder in folders
            for copy, names in source_copies(folder / "snapshot").items()
            for name in whole.keys() & names
            for read in self._reads(copy, name)
            if not read.row_id and (start := (read.text or "").rstrip(f'{BAD_BYTES}"]'))
            if any(text.startswith(start) for text in whole[name])
        } - self.row_ids
