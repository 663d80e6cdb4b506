"""Encodes rows, and sets aside those that the model cannot take whole. No conversation is ever truncated."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mindxtrain_assets.data.funnel import examples, is_too_many
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.for_method import sequences_for
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.methods import Takes

TOO_LONG, UNRENDERABLE = "too long", "unrenderable"
Encoded = list[Sequence] | str
"""A row's sequences, or why it has none."""


def encode(row: Row, encoder: ChatEncoder, limit: int, taken: Takes = "answers") -> Encoded:
    try:
        return sequences_for(taken, row["row_id"], row, encoder, limit)
    except Unencodable as error:
        return str(error)


@dataclass
class LengthFilter:
    """Passes the rows that are within `limit` tokens, and keeps account of the others."""

    limit: int
    lengths: list[int] = field(default_factory=list)
    """Of each row that could be encoded."""
    set_aside: list[dict[str, Any]] = field(default_factory=list)

    def passing(self, rows: Iterable[tuple[Row, Encoded]]) -> Iterator[tuple[Row, list[Sequence]]]:
        for row, encoded in rows:
            if isinstance(encoded, str):
                cause, reason = UNRENDERABLE, encoded
            else:
                self.lengths.append(length := max(len(sequence.tokens) for sequence in encoded))
                if length <= self.limit:
                    yield row, encoded
                    continue
                cause, reason = TOO_LONG, f"{length} tokens, and the limit is {self.limit}"
            self.set_aside.append({"row_id": row["row_id"], **row["sources"][0], "cause": cause, "reason": reason})

    def refusal(self, total: int, data: Data) -> str | None:
        """Why the rows that were set aside stop a run, if they do."""
        lost, longest = self.set_aside, max(self.lengths, default=0)
        if not lost or (len(lost) < total and not is_too_many(len(lost), total, data.max_set_aside)):
            return None
        if longest <= self.limit:
            fix = "Choose a model whose template renders them"
        elif self.limit < data.seq_len:
            fix = f"The longest has {longest} tokens and the model takes {self.limit}. Choose a longer model"
        else:
            fix = f"Set data.seq_len={longest}, which fits every row"
        return (
            f"{len(lost)} of {total} training rows cannot be trained on:{examples(lost)}\n"
            f"{fix}, or raise data.max_set_aside (now {data.max_set_aside})."
        )


@dataclass(frozen=True)
class Fitted:
    rows: list[tuple[Row, list[Sequence]]]
    set_aside: list[dict[str, Any]]

    @property
    def sequences(self) -> list[Sequence]:
        return [sequence for _, sequences in self.rows for sequence in sequences]


def fit(rows: Iterable[Row], encoder: ChatEncoder, limit: int, taken: Takes = "answers") -> Fitted:
    length_filter = LengthFilter(limit)
    passed = list(length_filter.passing((row, encode(row, encoder, limit, taken)) for row in rows))
    return Fitted(passed, length_filter.set_aside)
