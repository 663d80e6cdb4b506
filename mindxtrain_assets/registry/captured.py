"""`captured/`: the calls that the gateway and the console keep, as a source of rows.

Each is a file of its own, written whole and renamed into place. So no kill tears one, feedback replaces one, and a
purge removes one. Their dated names let a snapshot bundle them by the hour.
"""

import re
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import beside, read_json, to_json_line
from mindxtrain_assets.core.home import CAPTURED, lock_in, make_private
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.reading.logs.captured import MARK, VERSION
from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.reading.redaction import redacted
from mindxtrain_assets.data.reading.subjects import AS_ID, id_of, subjects_among

_ID = re.compile(r"chatcmpl-(\d{8})(\d{6})([0-9a-f]{24})")


def new_call_id() -> str:
    return f"chatcmpl-{datetime.now(UTC):%Y%m%d%H%M%S}{uuid.uuid4().hex[-24:]}"


def captured_files(home: Path) -> Iterator[Path]:
    return home.glob(f"{CAPTURED}/[!.]*.jsonl")


class Captured:
    def __init__(self, home: Path, redact: Collection[str] = ()) -> None:
        self.home, self.redact = home, redact
        make_private(home)
        (home / CAPTURED).mkdir(exist_ok=True, mode=0o700)

    def _path(self, call: str) -> Path | None:
        parts = _ID.fullmatch(call)
        return self.home / CAPTURED / f"{'_'.join(parts.groups())}.jsonl" if parts else None

    def _write(self, record: dict[str, Any], purged: Collection[str]) -> bool:
        """Not flushed, as that would take longer than all else that the gateway does."""
        path, original = self._path(record["id"]), record
        if self.redact:
            record = record | redacted(
                {key: record.get(key) for key in ("request", "answer", "correction")}, self.redact
            )
            record |= {key: AS_ID + id_of(key, record[key]) for key in ("user", "session") if record.get(key)}
        reads = (read_value(1, each).with_subjects(subjects_among(purged)) for each in (original, record) if purged)
        if path is None or any(not read.ids.isdisjoint(purged) for read in reads):
            return False
        (partial := beside(path)).write_text(to_json_line(record), encoding="utf-8", errors="replace")
        partial.replace(path)
        return True

    def add(self, call: str, facts: dict[str, Any], purged: Collection[str]) -> bool:
        """Says whether it was kept, which a purged row or subject is not."""
        return self._write({MARK: VERSION, "id": call, "time": timestamp(), **facts}, purged)

    def judge(self, call: str, feedback: dict[str, Any], purged: Collection[str]) -> bool | None:
        """None where there is no such call."""
        with lock_in(self.home, ".captured"), suppress(FileNotFoundError):
            if path := self._path(call):
                return self._write(read_json(path) | feedback, purged)
        return None


def erase_captured(home: Path, purged: Collection[str]) -> None:
    subjects = subjects_among(purged)
    with lock_in(home, ".captured"):
        for path in home.glob(f"{CAPTURED}/*"):
            with suppress(FileNotFoundError):
                # A hidden file is what a killed gateway was writing.
                is_stale = path.name.startswith(".") and path.stat().st_mtime < time.time() - 60
                if is_stale or any(not read.with_subjects(subjects).ids.isdisjoint(purged) for read in read_rows(path)):
                    path.unlink()
