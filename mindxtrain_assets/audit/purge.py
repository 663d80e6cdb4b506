"""Erases one row's text from the store. A finished generation gets a signed amendment that says so."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mindxtrain_assets.core import memo
from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import read_json, read_jsonl, sync
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.corpus.conversation import Conversation, all_messages, answer_turns, with_an_answer
from mindxtrain_assets.corpus.parsed import PARSED, text_files
from mindxtrain_assets.corpus.stage import SIDES
from mindxtrain_assets.evaluation.exchanges import answer_text, question_id
from mindxtrain_assets.evaluation.report import CONTENDERS
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.lineage.record import record_path
from mindxtrain_assets.receipt.signature import Amendment
from mindxtrain_assets.resources.event_log import erase_samples
from mindxtrain_assets.resources.run_folder import RunFolder, generations_in, unused_shared_files

# In the order of erasing. The snapshot is last, so that a purge that was interrupted can still find the text.
_WITH_TEXT = {"eval": "eval_report", "shards": "packed_shards", "corpus": "dream_corpus", "snapshot": "dream_snapshot"}
Filter = Callable[[Any], bool]


def _lines_of(run: RunFolder, name: str, row_id: str) -> Iterator[Any]:
    """Not checked against digests: text must be found in a damaged file too."""
    if (run.path / name).is_file():
        with (run.path / name).open("rb") as file:
            yield from (json.loads(line) for line in file if f'"row_id":"{row_id}"'.encode() in line)


def _texts_of(run: RunFolder, row_id: str) -> dict[str, Conversation]:
    """By the name of each file that holds the row's conversation."""
    paths = [run.of("dream_corpus") / f"{side}.jsonl" for side in sorted(set(SIDES.values()))]
    names = (path.relative_to(run.path).as_posix() for path in paths + text_files(run.of("dream_snapshot")))
    return {name: row for name in names for row in _lines_of(run, name, row_id) if "messages" in row}


class Purge:
    def __init__(self, home: Path, row_id: str, log: Log) -> None:
        self.home, self.row_id, self.log = home, row_id, log
        self.files: set[str] = set()
        self.questions: set[str] = set()
        self.answers: set[str] = set()

    def _look(self, run: RunFolder) -> None:
        self.files.update(line["file"] for line in _lines_of(run, "snapshot/rows.jsonl", self.row_id))
        for row in map(with_an_answer, _texts_of(run, self.row_id).values()):
            self.questions.update(question_id(row, turn) for turn in answer_turns(row))
            self.answers.update(answer_text(each) for each in all_messages(row) if each["role"] == "assistant")

    def _shows_it(self, sample: dict[str, Any]) -> bool:
        """The lookup baseline repeats a trained answer, and a model may."""
        return sample["id"] in self.questions or any(sample[who]["text"] in self.answers for who in CONTENDERS)

    def _places(self, run: RunFolder) -> dict[str, Filter | None]:
        """Each file that holds the text, with the test for the lines to drop; None removes the file."""
        places: dict[str, Filter | None] = {}
        samples, listing = run.path / "eval" / "samples.jsonl", run.path / "snapshot" / "files.json"
        if samples.is_file() and any(map(self._shows_it, read_jsonl(samples))):
            places["eval/samples.jsonl"] = self._shows_it
        for shard in sorted(run.path.glob("shards/*.tar")):
            if self.row_id.encode() in shard.read_bytes():
                places[f"shards/{shard.name}"] = None
        for name in _texts_of(run, self.row_id):
            places[name] = lambda row: row["row_id"] == self.row_id
        # By name, because an earlier copy of the file may end in half of the row.
        for file in read_json(listing)["files"] if listing.is_file() else ():
            if file["file"] in self.files and (run.path / (name := f"snapshot/sources/{file['blake3']}")).exists():
                places[name] = None
        return places

    def _amend(self, run: RunFolder, places: dict[str, Filter | None], work: Path) -> None:
        digests: dict[str, str | None] = dict.fromkeys(places)
        for name, drops in places.items():
            path = run.checked(_WITH_TEXT[name.split("/")[0]], name)  # An amendment must never cover up a change.
            if drops:
                with path.open("rb") as old, (work / path.name).open("wb") as new:
                    new.writelines(line for line in old if not drops(json.loads(line)))
                sync(work / path.name)
                digests[name] = digest_file(work / path.name)
        run.add_amendment(Amendment(kind="purge", at=timestamp(), row_ids=(self.row_id,), files=digests), work)
        for name, drops in places.items():
            path = run.path / name
            (work / path.name).replace(path) if drops else path.unlink()
            sync(path.parent)

    def _erase_from(self, run: RunFolder) -> list[str]:
        with run.locked(self.log), run.workspace() as work:
            self._look(run)  # A run that we waited for may have stored more.
            places = self._places(run)
            if places and run.is_sealed:
                self._amend(run, places, work)
            for folder in dict.fromkeys(name.split("/")[0] for name in places if not run.is_sealed):
                record_path(run.path, _WITH_TEXT[folder]).unlink(missing_ok=True)
                shutil.rmtree(run.path / folder)
        return sorted(places)

    def _erase_copies(self) -> None:
        """What can be made again is removed without a look inside."""
        folders = [path for asset in _WITH_TEXT.values() for path in self.home.glob(f"superseded/*/{asset}-*")]
        folders += [self.home / "cache" / name for name in ("base_replies", PARSED, memo.FOLDER)]
        for folder in filter(Path.exists, folders):
            shutil.rmtree(folder)
        for path in unused_shared_files(self.home):
            path.unlink()
        for path in self.home.glob("dataset/shard-*.tar"):
            if self.row_id.encode() in path.read_bytes():
                path.unlink()
        for path in self.home.glob("reports/*.html"):
            path.unlink()
        erase_samples(self.home)

    def carry_out(self) -> dict[str, Any]:
        runs, erased, faults = generations_in(self.home), {}, []
        for run in runs:
            self._look(run)
        for run in runs:
            try:
                erased[run.name] = self._erase_from(run)
            except MismatchError as error:
                faults.append(str(error))
        self._erase_copies()
        if faults:
            raise MismatchError(
                "\n".join(["The text is still in these; mend or delete them, and purge again:", *faults])
            )
        return {"erased": {name: files for name, files in erased.items() if files}}
