"""The `dream_snapshot` stage: the source files as they were, and every row with its file and line."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import link_or_copy, read_json, to_json_line, write_json
from mindxtrain_assets.core.row_lines import TEXT, lines_in
from mindxtrain_assets.core.user_code import code_digests
from mindxtrain_assets.data.bundles import Blobs, without
from mindxtrain_assets.data.conversation import ID_LENGTH
from mindxtrain_assets.data.funnel import SHOWN_KEYS, about_unused, examples
from mindxtrain_assets.data.parsed import FILES, ROWS, File, Parsing, in_parts, is_among, part_path, place_parts
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.data.sources import written_at
from mindxtrain_assets.data.transforms import KEY
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.pipeline.shared_files import put_bundle
from mindxtrain_assets.provenance.ancestry import read_tombstones
from mindxtrain_assets.provenance.artifacts import TOMBSTONES
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.stages.dream_snapshot.carried import carry_rows
from mindxtrain_assets.stages.dream_snapshot.fetch import SourceFiles

# A row with nothing to remark on, as a part has it.
_PLAIN = re.compile(
    rb'\{"source":(\d+)(,"line":\d+,"row_id":"(\w{32})","prompt_id":"\w{32}","reason":null)(?:,"messages":|\})'
)


def _place(file: File) -> bytes:
    """How each line of `rows.jsonl` from this file begins."""
    when = written_at(file["file"])
    place = {"file": file["file"], "agent": file["agent"], "written_at": when and when.isoformat()}
    return to_json_line(place)[:-2].encode()


@dataclass
class _Listed:
    count: int = 0
    usable: int = 0
    unreadable: list[dict[str, Any]] = field(default_factory=list)
    unused: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    """Of the lines of a log that are no rows."""
    withheld: set[str] = field(default_factory=set)
    """The digests of the files that hold a purged row."""


def _list_rows(snapshot: Path, parts: list[list[File]], purged: frozenset[str]) -> _Listed:
    """Writes `rows.jsonl`. No text is parsed, and most lines are copied as bytes."""
    listed = _Listed()
    with (snapshot / ROWS).open("wb") as rows:
        for number, files in enumerate(parts):
            places = list(map(_place, files))
            for line in lines_in(part_path(snapshot, number)):
                listed.count += 1
                if (plain := _PLAIN.match(line)) and not (purged and plain[3].decode() in purged):
                    rows.write(b'%b%b,"position":%d}\n' % (places[int(plain[1])], plain[2], listed.count))
                    listed.usable += 1
                    continue
                ids, has_text, _ = line.partition(TEXT)
                row = json.loads(ids + b"}" if has_text else line)
                source = row.pop("source")
                listed.unused.update(row.pop("unused", ()))
                rows.write(places[source] + b"," + to_json_line(row | {"position": listed.count})[1:].encode())
                if is_purged := is_among(row, purged):
                    listed.withheld.add(files[source]["blake3"])
                if "cause" in row:
                    listed.causes[row["cause"]] += 1
                elif row["reason"]:
                    listed.unreadable.append({"file": files[source]["file"]} | row)
                elif not is_purged:
                    listed.usable += 1
    return listed


def _link_sources(job: Job[SourceFiles], withheld: set[str]) -> None:
    """A bundle with a withheld file gives way to one without it."""
    folder, names = job.external.folder, job.external.names
    linked = set(names.values())
    for name in {names[digest] for digest in withheld}:
        linked.remove(name)
        if others := without(folder / name, withheld):
            linked.add(put_bundle(folder, others, job.scratch))
    (job.output / "sources").mkdir()
    for name in linked:
        link_or_copy(folder / name, job.output / "sources" / name)


def fields_of(snapshot: Path) -> Fields:
    """Those that its files were read with."""
    with suppress(OSError, ValueError, AttributeError, MismatchError):
        return Fields(**read_json(snapshot / FILES).get("fields", {}))
    return NO_FIELDS


def run(job: Job[SourceFiles]) -> Outcome:
    files, blobs = job.external.files, Blobs(job.external.folder, job.external.names)
    tombstones, parts = read_tombstones(job.input(TOMBSTONES)), in_parts(files, itemgetter("file"))
    purged, references = frozenset(tombstones.purged), job.recipe.data.transforms
    code = tuple(code_digests(references, KEY).values())
    parsing = Parsing(job.recipe.data.fields, purged, references, code, subjects_among(tombstones.row_ids))
    parsed = place_parts(parts, blobs, parsing, job.output, job.cache)
    listed = _list_rows(job.output, parts, purged)
    withheld = listed.withheld | {file["blake3"] for file in files if file["blake3"][:ID_LENGTH] in purged}
    count, unreadable, unused = listed.count, listed.unreadable, listed.unused
    if not listed.usable:
        cause = f"all {count} rows are unreadable:{examples(unreadable)}" if count else "its files are empty."
        if listed.causes:
            others = ", ".join(f"{number} {name}" for name, number in listed.causes.items())
            cause = f"of its {count} lines, {len(unreadable)} are unreadable, and the others count as: {others}."
        source = job.external.described
        raise InputError(f'{source} has no usable row: {cause}\nEach line should be {{"messages": […]}}.')

    _link_sources(job, withheld)
    synthetic, origin = job.recipe.data.declaration.is_synthetic, job.external.origin
    listing = {"synthetic": synthetic, "origin": origin, "files": files, "withheld": sorted(withheld)}
    listing["fields"] = job.recipe.data.fields.model_dump(mode="json", exclude_defaults=True)
    write_json(job.output / FILES, {"schema_version": "5"} | listing)

    notes = ["The corpus is synthetic. Pass --data PATH to train on real dreams."] if synthetic else []
    notes += carry_rows(job, count)
    if unreadable:
        notes.append(f"{len(unreadable)} of {count} rows are unreadable and set aside:{examples(unreadable)}")
    if synthetic:
        del unused["synthetic"]  # The label on each row of the sample corpus.
    notes += about_unused(unused)
    if withheld:
        notes.append(f"{len(withheld)} source files hold a purged row, so only their other rows are stored.")
    summary: dict[str, Any] = {
        "files": len(files),
        "files_parsed": parsed,
        "rows": count,
        "unreadable": len(unreadable),
    }
    summary |= {"agents": len({file["agent"] for file in files}), "synthetic": synthetic}
    summary["unused_keys"] = dict(unused.most_common(SHOWN_KEYS))
    return Outcome(summary | ({"pinned_to": origin["pinned_to"]} if origin else {}), notes)
