"""The `dream_snapshot` stage: the source files as they were, and every row with its file and line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import link_or_copy, read_jsonl, to_json_line, write_json
from mindxtrain_assets.corpus.carried import carry_rows
from mindxtrain_assets.corpus.conversation import ID_LENGTH, Conversation
from mindxtrain_assets.corpus.funnel import examples
from mindxtrain_assets.corpus.parsed import ROWS, File, in_parts, is_among, part_path, place_parts
from mindxtrain_assets.corpus.reading.reader import read_rows
from mindxtrain_assets.corpus.sources import written_at
from mindxtrain_assets.lineage.ancestry import read_tombstones
from mindxtrain_assets.lineage.job import Job, Outcome

FILES = "files.json"


def _rows(snapshot: Path, parts: list[list[File]]) -> Iterator[tuple[File, dict[str, Any]]]:
    for number, files in enumerate(parts):
        times = [written_at(file["file"]) for file in files]
        places = [
            {"file": file["file"], "agent": file["agent"], "written_at": when and when.isoformat()}
            for file, when in zip(files, times, strict=True)
        ]
        for line in read_jsonl(part_path(snapshot, number)):
            source = line.pop("source")
            yield (
                files[source],
                places[source] | {k: v for k, v in line.items() if k not in Conversation.__annotations__},
            )


def run(job: Job) -> Outcome:
    files, blobs = job.given["files"], Path(job.given["blobs"])
    purged, parts = frozenset(read_tombstones(job.input("tombstones")).purged), in_parts(files)
    parsed = place_parts(parts, blobs, purged, job.output, job.cache)
    withheld = {file["blake3"] for file in files if file["blake3"][:ID_LENGTH] in purged}
    with_unreadable: dict[str, str] = {}
    unreadable, count, usable = [], 0, 0
    with (job.output / ROWS).open("w", encoding="utf-8") as rows:
        for count, (file, row) in enumerate(_rows(job.output, parts), 1):
            rows.write(to_json_line(row | {"position": count}))
            if row["reason"]:
                unreadable.append(row)
                with_unreadable[file["blake3"]] = file["file"]
            elif is_among(row, purged):
                withheld.add(file["blake3"])
            else:
                usable += 1
    if not usable:
        cause = f"all {count} rows are unreadable:{examples(unreadable)}" if count else "its files are empty."
        source = job.recipe.data.described
        raise InputError(f'{source} has no usable row: {cause}\nEach line should be {{"messages": […]}}.')

    for digest, name in with_unreadable.items() if purged else ():
        if any(read.stored_id in purged for read in read_rows(blobs / digest, name)):
            withheld.add(digest)
    (job.output / "sources").mkdir()
    for digest in {file["blake3"] for file in files} - withheld:
        link_or_copy(blobs / digest, job.output / "sources" / digest)
    synthetic, origin = job.recipe.data.source == "synthetic", job.given.get("origin")
    listing = {"synthetic": synthetic, "origin": origin, "files": files, "withheld": sorted(withheld)}
    write_json(job.output / FILES, {"schema_version": "3"} | listing)

    notes = ["The corpus is synthetic. Pass --data PATH to train on real dreams."] if synthetic else []
    notes += carry_rows(job, count)
    if unreadable:
        notes.append(f"{len(unreadable)} of {count} rows are unreadable and set aside:{examples(unreadable)}")
    if withheld:
        notes.append(f"{len(withheld)} source files hold a purged row, so only their other rows are stored.")
    summary = {"files": len(files), "files_parsed": parsed, "rows": count, "unreadable": len(unreadable)}
    summary |= {"agents": len({file["agent"] for file in files}), "synthetic": synthetic}
    return Outcome(summary | ({"pinned_to": origin["pinned_to"]} if origin else {}), notes)
