"""The `dream_snapshot` stage: the source files as they were, and every row with its file and line."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import link_or_copy, to_json_line, write_json
from mindxtrain_assets.corpus.conversation import prompt_id
from mindxtrain_assets.corpus.funnel import examples
from mindxtrain_assets.corpus.reader import read_rows
from mindxtrain_assets.corpus.sources import written_at
from mindxtrain_assets.lineage.ancestry import read_tombstones
from mindxtrain_assets.lineage.job import Job, Outcome

FILES, ROWS, CONVERSATIONS = "files.json", "rows.jsonl", "conversations.jsonl"


def run(job: Job) -> Outcome:
    files, blobs = job.given["files"], Path(job.given["blobs"])
    (job.output / "sources").mkdir(parents=True)
    purged = set(read_tombstones(job.input("tombstones")).purged)
    withheld: set[str] = set()
    seen: set[str] = set()
    unreadable = []
    count = 0
    with (
        (job.output / ROWS).open("w", encoding="utf-8") as rows,
        (job.output / CONVERSATIONS).open("w", encoding="utf-8") as conversations,
    ):
        for file in files:
            when = written_at(file["file"])
            for read in read_rows(blobs / file["blake3"]):
                if read.ends_file:
                    raise InputError(f"{file['file']}:{read.line}: {read.reason}. Mend the file, or move it away.")
                count += 1
                row = {
                    "file": file["file"],
                    "line": read.line,
                    "position": count,
                    "agent": file["agent"],
                    "written_at": when and when.isoformat(),
                    "row_id": read.row_id,
                    "prompt_id": read.conversation and prompt_id(read.conversation),
                    "reason": read.reason,
                }
                rows.write(to_json_line(row))
                if read.conversation is None or read.row_id is None:
                    unreadable.append(row)
                elif read.row_id in purged:
                    withheld.add(file["blake3"])
                elif read.row_id not in seen:
                    seen.add(read.row_id)
                    conversations.write(to_json_line({"row_id": read.row_id, **read.conversation}))
    if not seen:
        cause = f"all {count} rows are unreadable:{examples(unreadable)}" if count else "its files are empty."
        raise InputError(f'{job.recipe.data.path} has no usable row: {cause}\nEach line should be {{"messages": […]}}.')

    for digest in {file["blake3"] for file in files} - withheld:
        link_or_copy(blobs / digest, job.output / "sources" / digest)
    synthetic = job.recipe.data.source == "synthetic"
    listing = {"synthetic": synthetic, "files": files, "withheld": sorted(withheld)}
    write_json(job.output / FILES, {"schema_version": "1"} | listing)

    notes = ["The corpus is synthetic. Pass --data PATH to train on real dreams."] if synthetic else []
    if unreadable:
        notes.append(f"{len(unreadable)} of {count} rows are unreadable and set aside:{examples(unreadable)}")
    if withheld:
        notes.append(f"{len(withheld)} source files hold a purged row, so only their other rows are stored.")
    agents = len({file["agent"] for file in files})
    summary = {"files": len(files), "rows": count, "unreadable": len(unreadable), "agents": agents}
    return Outcome(summary | {"synthetic": synthetic}, notes)
