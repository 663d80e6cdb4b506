"""`dataset check`: what a run would make of some files, without storing anything."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from mindxtrain_assets.core.text import percentiles
from mindxtrain_assets.data.conversation import corpus_hash
from mindxtrain_assets.data.funnel import BAD_ROWS, refusal
from mindxtrain_assets.data.parsed import facts_of
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.data.sources import SourceFile, check_readable
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.rules import Objection, objection_to
from mindxtrain_assets.stages.dream_snapshot.build import SHOWN_KEYS

if TYPE_CHECKING:
    from mindxtrain_assets.model.encoding.chat import ChatEncoder


@dataclass
class Check:
    recipe: Recipe
    knows_method: bool
    read: int = 0
    seen: set[str] = field(default_factory=set)
    kinds: Counter[str] = field(default_factory=Counter)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    tokens: dict[str, Any] | None = None
    unused: Counter[str] = field(default_factory=Counter)
    suggested: dict[str, str] = field(default_factory=dict)
    example: dict[str, Any] | None = None

    def kept_rows(self, files: Iterable[SourceFile]) -> Iterator[Row]:
        method = self.recipe.train.method.kind if self.knows_method else None
        stopped, texts, transforms = set(), set(), Transforms(self.recipe.data.transforms)
        for file in files:
            check_readable(file.path)
            for read in read_rows(file.path, file.name, self.recipe.data.fields):
                self.read += 1
                self.unused.update(read.unused)
                self.suggested = self.suggested or dict(read.suggested)
                if read.row_id in self.seen:
                    continue
                read = transforms.apply(read, file.name)
                facts, place = facts_of(read), {"file": file.name, "line": read.line}
                self.seen.update(filter(None, [read.row_id]))
                if read.stops_run and file.name not in stopped:
                    stopped.add(file.name)
                    self.stops.append(read.stop_message(file.name))
                if (
                    objection := Objection("unreadable", read.reason)
                    if read.reason
                    else objection_to(facts, self.recipe.data, method)
                ):
                    self.rejected.append(place | {"reason": objection.reason, "fate": objection.cause})
                elif (text := read.transformed_id or read.row_id) not in texts:
                    texts.add(text)
                    self.kinds[facts.get("kind", "chat")] += 1
                    self.example = self.example or place | dict(read.conversation or {})
                    yield cast(Row, {"row_id": read.row_id, "sources": [place], **(read.conversation or {})})

    def measure(self, rows: Iterable[Row], encoder: "ChatEncoder", context_tokens: int | None) -> None:
        from mindxtrain_assets.model.encoding.fitting import Sieve, encode
        from mindxtrain_assets.model.encoding.for_method import takes

        sieve = Sieve(self.recipe.data.token_limit(context_tokens))
        passing = sieve.passing(
            (row, encode(row, encoder, sieve.limit, takes(self.recipe.train.method.kind))) for row in rows
        )
        answers = [sum(sequence.answer_length for sequence in sequences) for _, sequences in passing]
        self.stops += filter(None, [sieve.refusal(self.kinds.total(), self.recipe.data)])
        self.tokens = {
            "limit": sieve.limit,
            "row": percentiles(sieve.lengths),
            "answer": percentiles(answers),
            "rows_that_fit": len(answers),
            "would_not_fit": [{key: row[key] for key in ("file", "line", "reason")} for row in sieve.set_aside],
        }

    def result(self) -> dict[str, Any]:
        bad, kept = [row for row in self.rejected if row["fate"] in BAD_ROWS], self.kinds.total()
        too_many = refusal(bad, self.read, self.recipe.data.max_set_aside)
        return {
            "rows_read": self.read,
            "rows_kept": kept,
            "duplicates": self.read - kept - len(self.rejected),
            "rejected": [{key: row[key] for key in ("file", "line", "reason")} for row in self.rejected],
            "corpus_hash": corpus_hash(self.seen),
            "kinds": dict(sorted(self.kinds.items())),
            "would_stop_a_run": [*filter(None, [too_many]), *self.stops],
            "tokens": self.tokens,
            "unused_keys": dict(self.unused.most_common(SHOWN_KEYS)),
            "suggested_fields": self.suggested or None,
            "example": self.example,
        }
