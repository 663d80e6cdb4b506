"""From a row, or from some of its text, to every generation that read or learned it."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mindxtrain_assets.audit.rows import fates, stored_rows
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.corpus.conversation import Conversation, all_messages
from mindxtrain_assets.evaluation.exchanges import answer_text
from mindxtrain_assets.promotion.standing import Standing
from mindxtrain_assets.resources.run_folder import generations_in


def full_id(home: Path, given: str) -> str:
    """The id of the one row that begins with `given`."""
    start = given.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{8,32}", start):
        raise InputError(f"{given!r} is not a row id: give 8 to 32 hex digits, from `audit rows` or `audit search`.")
    known: set[str] = set()
    for run in generations_in(home):
        ids = [*run.learned().row_ids, *(line["row_id"] or "" for line in fates(run))]
        known.update(row_id for row_id in ids if row_id.startswith(start))
        if start in known:
            break
    if not known:
        known = {row_id for row_id in Standing(home).read().tombstones if row_id.startswith(start)}
    if not known:
        raise InputError(f"No generation in {shown(home)} has read the row {start}. Find it with `audit search TEXT`.")
    if len(known) > 1:
        raise InputError(f"{len(known)} rows begin with {start}. Give more of the id.")
    return known.pop()


def trace(home: Path, row_ids: Collection[str]) -> list[dict[str, Any]]:
    standing = Standing(home).read()
    found: dict[str, dict[str, Any]] = {
        row_id: {
            "row_id": row_id,
            "sources": [],
            "generations": [],
            "fates": {},
            "tombstoned": row_id in standing.tombstones,
            "purged": row_id in standing.purged,
        }
        for row_id in row_ids
    }
    for run in generations_in(home):
        for line in fates(run):
            if row := found.get(line["row_id"]):
                if (place := {"file": line["file"], "line": line["line"]}) not in row["sources"]:
                    row["sources"].append(place)
                if line["fate"] != "duplicate":
                    row["fates"][run.name] = line["fate"]
        learned = run.learned()
        trained = set(learned.trained)
        for row_id in learned.row_ids & found.keys():
            found[row_id]["generations"].append(run.name)
            found[row_id]["fates"][run.name] = "train" if row_id in trained else "inherited"
    return list(found.values())


def _excerpt(conversation: Conversation, wanted: re.Pattern[str]) -> str | None:
    for message in all_messages(conversation):
        parts = (message["content"], answer_text(message), message.get("reasoning_content", ""))
        for text in filter(wanted.search, parts):
            text = redact(text)
            start, end = match.span() if (match := wanted.search(text)) else (0, 0)
            return " ".join(text[max(0, start - 60) : end + 60].split())
    return None


def search(home: Path, text: str) -> list[dict[str, Any]]:
    """Rows that hold the text, in any letter case."""
    if not text.strip():
        raise InputError("The text to search for is empty.")
    wanted = re.compile(re.escape(unicodedata.normalize("NFC", text)), re.IGNORECASE)
    excerpts: dict[str, str | None] = {}
    for run in generations_in(home):
        for row_id, conversation in stored_rows(run):
            if row_id not in excerpts:
                excerpts[row_id] = _excerpt(conversation, wanted)
    matches = [row_id for row_id, excerpt in excerpts.items() if excerpt is not None]
    return [row | {"excerpt": excerpts[row["row_id"]]} for row in trace(home, matches)]
