"""`dataset check`: what a run would make of some files, without storing anything."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mindxtrain_assets.core.text import percentiles
from mindxtrain_assets.data.conversation import corpus_hash, kind_of
from mindxtrain_assets.data.funnel import BAD_ROWS, SHOWN_KEYS, refusal
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.data.sources import SourceFile
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.dry_run import DUPLICATE, dry_run

if TYPE_CHECKING:
    from mindxtrain_assets.model.encoding.chat import ChatEncoder


@dataclass
class DatasetCheck:
    """Counts the fates of the rows that pass through `kept_rows`."""

    recipe: Recipe
    knows_method: bool
    read: int = 0
    seen: set[str] = field(default_factory=set)
    kinds: Counter[str] = field(default_factory=Counter)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    stops: dict[str, str] = field(default_factory=dict)
    """The first reason of each file that would stop a run."""
    too_long: str | None = None
    tokens: dict[str, Any] | None = None
    unused: Counter[str] = field(default_factory=Counter)
    suggested: dict[str, str] = field(default_factory=dict)
    example: dict[str, Any] | None = None

    def kept_rows(self, files: Iterable[SourceFile]) -> Iterator[Row]:
        for line in dry_run(files, self.recipe.data, self.recipe.train.method if self.knows_method else None):
            read, file = line.read, line.place["file"]
            self.read += 1
            self.unused.update(read.unused)
            self.suggested = self.suggested or dict(read.suggested)
            if read.stops_run:
                self.stops.setdefault(file, read.stop_message(file))
            if not line.objection:
                self.kinds[kind_of(line.row)] += 1
                self.example = self.example or line.place | dict(read.conversation or {})
                yield line.row
            elif line.objection.cause != DUPLICATE and read.row_id not in self.seen:
                self.rejected.append(line.place | {"reason": line.objection.reason, "fate": line.objection.cause})
            self.seen.update(filter(None, [read.row_id]))

    def measure(self, rows: Iterable[Row], encoder: "ChatEncoder", context_tokens: int | None) -> None:
        from mindxtrain_assets.model.encoding.fitting import LengthFilter, encode

        length_filter = LengthFilter(self.recipe.data.token_limit(context_tokens))
        passing = length_filter.passing(
            (row, encode(row, encoder, length_filter.limit, self.recipe.train.method.takes)) for row in rows
        )
        answers = [sum(sequence.answer_length for sequence in sequences) for _, sequences in passing]
        self.too_long = length_filter.refusal(self.kinds.total(), self.recipe.data)
        self.tokens = {
            "limit": length_filter.limit,
            "row": percentiles(length_filter.lengths),
            "answer": percentiles(answers),
            "rows_that_fit": len(answers),
            "would_not_fit": [{key: row[key] for key in ("file", "line", "reason")} for row in length_filter.set_aside],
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
            "would_stop_a_run": list(filter(None, [too_many, *self.stops.values(), self.too_long])),
            "tokens": self.tokens,
            "unused_keys": dict(self.unused.most_common(SHOWN_KEYS)),
            "suggested_fields": self.suggested or None,
            "example": self.example,
        }
