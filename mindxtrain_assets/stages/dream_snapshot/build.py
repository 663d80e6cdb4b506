"""The `dream_snapshot` stage: the source files as they were, and every row with its file and line."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import link_or_copy, read_json, read_jsonl, to_json_line, write_json
from mindxtrain_assets.core.user_code import code_digests
from mindxtrain_assets.data.conversation import ID_LENGTH, Conversation
from mindxtrain_assets.data.funnel import SHOWN_KEYS, about_unused, examples
from mindxtrain_assets.data.parsed import FILES, ROWS, File, Parsing, in_parts, is_among, part_path, place_parts
from mindxtrain_assets.data.sources import written_at
from mindxtrain_assets.data.transforms import KEY
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import read_tombstones
from mindxtrain_assets.provenance.artifacts import TOMBSTONES
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields
from mindxtrain_assets.stages.dream_snapshot.carried import carry_rows
from mindxtrain_assets.stages.dream_snapshot.fetch import SourceFiles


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


def fields_of(snapshot: Path) -> Fields:
    """Those that its files were read with."""
    with suppress(OSError, ValueError, AttributeError):
        return Fields(**read_json(snapshot / FILES).get("fields", {}))
    return NO_FIELDS


def run(job: Job[SourceFiles]) -> Outcome:
    files, blobs = job.external.files, job.external.folder
    purged, parts = frozenset(read_tombstones(job.input(TOMBSTONES)).purged), in_parts(files)
    references = job.recipe.data.transforms
    parsing = Parsing(job.recipe.data.fields, purged, references, tuple(code_digests(references, KEY).values()))
    parsed = place_parts(parts, blobs, parsing, job.output, job.cache)
    withheld = {file["blake3"] for file in files if file["blake3"][:ID_LENGTH] in purged}
    unused: Counter[str] = Counter()
    unreadable, count, usable = [], 0, 0
    with (job.output / ROWS).open("w", encoding="utf-8") as rows:
        for count, (file, row) in enumerate(_rows(job.output, parts), 1):
            unused.update(row.pop("unused", ()))
            rows.write(to_json_line(row | {"position": count}))
            if is_purged := is_among(row, purged):
                withheld.add(file["blake3"])
            if row["reason"]:
                unreadable.append(row)
            elif not is_purged:
                usable += 1
    if not usable:
        cause = f"all {count} rows are unreadable:{examples(unreadable)}" if count else "its files are empty."
        source = job.external.described
        raise InputError(f'{source} has no usable row: {cause}\nEach line should be {{"messages": […]}}.')

    (job.output / "sources").mkdir()
    for digest in {file["blake3"] for file in files} - withheld:
        link_or_copy(blobs / digest, job.output / "sources" / digest)
    synthetic, origin = job.recipe.data.declaration.is_synthetic, job.external.origin
    listing = {"synthetic": synthetic, "origin": origin, "files": files, "withheld": sorted(withheld)}
    listing["fields"] = job.recipe.data.fields.model_dump(mode="json", exclude_defaults=True)
    write_json(job.output / FILES, {"schema_version": "4"} | listing)

    notes = ["The corpus is synthetic. Pass --data PATH to train on real dreams."] if synthetic else []
    notes += carry_rows(job, count)
    if unreadable:
        notes.append(f"{len(unreadable)} of {count} rows are unreadable and set aside:{examples(unreadable)}")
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
