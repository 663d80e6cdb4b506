"""What a corpus looks like: who wrote it and when, how long its rows are, and how much they repeat."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.core.row_lines import lines_in, texts_in
from mindxtrain_assets.core.text import percentiles
from mindxtrain_assets.data.conversation import Conversation, answer_turns, kind_of, with_an_answer
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.data.parsed import text_files, to_conversation

PROFILE = "profile.json"
UNDATED = "undated"
PREFIX_ROWS = 5000
"""The shared prefixes are measured on so many of the newest rows, as that takes all their texts in order."""
_LENGTHS = ("prompt", "answer", "row", "turns")
Measures = tuple[str, int, int, int, int, str]
"""A row's kind; the lengths of its prompt, its answer and the whole; its turns; and a digest of its first answer."""


def _measure(row: Conversation) -> Measures:
    messages, turns = row["messages"], answer_turns(row)
    whole = sum(len(message["content"]) for message in messages)
    answered = sum(len(messages[turn]["content"]) for turn in turns) if turns else whole
    asked = with_an_answer(row)
    first = asked["messages"][answer_turns(asked)[0]]
    answer = digest_json([first["content"], first.get("tool_calls")])[:16]
    return kind_of(row), whole - answered, answered, whole, len(messages), answer


def measured_texts(snapshot: Path, cache: Path) -> Iterator[tuple[str, bytes, Measures]]:
    """Each stored text with its row's id. A part is measured once, however many generations have it."""

    def measure(part: Path) -> bytes:
        return json.dumps([_measure(to_conversation(text)) for _, text in texts_in(lines_in(part))]).encode()

    parts = Memo(cache, "measures", 1).through(text_files(snapshot), digest_file, lambda new: map(measure, new))
    for part, measures in parts:
        for (row_id, text), own in zip(texts_in(lines_in(part)), json.loads(measures), strict=True):
            yield row_id, text, own


class Profile:
    """Takes each distinct row that passed curation. It needs no tokenizer, so lengths are in characters."""

    def __init__(self) -> None:
        self.places: list[tuple[str, datetime | None]] = []
        self.measures: list[Measures] = []
        self.first_answers: dict[str, str] = {}
        self.conflicts: set[str] = set()
        self.texts: deque[bytes] = deque(maxlen=PREFIX_ROWS)

    def add(self, prompt_id: str, agent: str, first_seen: datetime | None, text: bytes, measures: Measures) -> None:
        self.places.append((agent, first_seen))
        self.measures.append(measures)
        self.texts.append(text)
        if self.first_answers.setdefault(prompt_id, measures[-1]) != measures[-1]:
            self.conflicts.add(prompt_id)

    def result(self, funnel: Funnel) -> dict[str, Any]:
        turns = (to_conversation(text)["messages"] for text in self.texts)
        texts = sorted("".join(f"{turn['role'][0]}{turn['content']}" for turn in each).encode() for each in turns)
        shared = sum(common_length(before, after) for before, after in pairwise(texts))
        kinds, *lengths, _ = zip(*self.measures, strict=True)
        days: dict[str, Counter[str]] = defaultdict(Counter)
        for (agent, first_seen), count in Counter(self.places).items():
            days[agent][first_seen.date().isoformat() if first_seen else UNDATED] += count
        return {
            "schema_version": "2",
            "distinct_rows": len(kinds),
            "kinds": dict(sorted(Counter(kinds).items())),
            "duplicate_share": round(funnel.duplicate / funnel.read, 4),
            "prompts": len(self.first_answers),
            "prompts_with_conflicting_answers": len(self.conflicts),
            "shared_prefix_ratio": round(shared / sum(map(len, texts)), 4),
            "shared_prefix_rows": len(texts),
            "lengths": {name: percentiles(list(each)) for name, each in zip(_LENGTHS, lengths, strict=True)},
            "rows_by_agent_and_day": {agent: dict(sorted(own.items())) for agent, own in sorted(days.items())},
        }
