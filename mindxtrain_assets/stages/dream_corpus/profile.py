"""What a corpus looks like: who wrote it and when, how long its rows are, and how much they repeat."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.core.text import percentiles
from mindxtrain_assets.data.conversation import answer_turns, kind_of, with_an_answer
from mindxtrain_assets.data.funnel import Funnel
from mindxtrain_assets.data.rows import Row

PROFILE = "profile.json"
UNDATED = "undated"


class Profile:
    """Takes each distinct row that passed curation. It needs no tokenizer, so lengths are in characters."""

    def __init__(self) -> None:
        self.days: dict[str, Counter[str]] = defaultdict(Counter)
        self.kinds: Counter[str] = Counter()
        self.lengths: dict[str, list[int]] = {"prompt": [], "answer": [], "row": [], "turns": []}
        self.first_answers: dict[str, int] = {}
        self.conflicts: set[str] = set()
        self.texts: list[bytes] = []

    def add(self, row: Row) -> None:
        self.days[row["agent"]][(row["first_seen"] or UNDATED)[:10]] += 1
        self.kinds[kind_of(row)] += 1
        messages, turns = row["messages"], answer_turns(row)
        whole = sum(len(message["content"]) for message in messages)
        answered = sum(len(messages[turn]["content"]) for turn in turns) if turns else whole
        for name, length in zip(self.lengths, (whole - answered, answered, whole, len(messages)), strict=True):
            self.lengths[name].append(length)
        asked = with_an_answer(row)
        first = asked["messages"][answer_turns(asked)[0]]
        answer = hash((first["content"], str(first.get("tool_calls"))))
        if self.first_answers.setdefault(row["prompt_id"], answer) != answer:
            self.conflicts.add(row["prompt_id"])
        self.texts.append("".join(f"{message['role'][0]}{message['content']}" for message in messages).encode())

    def result(self, funnel: Funnel) -> dict[str, Any]:
        self.texts.sort()
        shared = sum(common_length(before, after) for before, after in pairwise(self.texts))
        return {
            "schema_version": "1",
            "distinct_rows": len(self.texts),
            "kinds": dict(sorted(self.kinds.items())),
            "duplicate_share": round(funnel.duplicate / funnel.read, 4),
            "prompts": len(self.first_answers),
            "prompts_with_conflicting_answers": len(self.conflicts),
            "shared_prefix_ratio": round(shared / sum(map(len, self.texts)), 4),
            "lengths": {name: percentiles(values) for name, values in self.lengths.items()},
            "rows_by_agent_and_day": {agent: dict(sorted(days.items())) for agent, days in sorted(self.days.items())},
        }
