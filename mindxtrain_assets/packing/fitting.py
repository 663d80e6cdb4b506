"""Encodes rows, and sets aside those that the model cannot take whole. Nothing is ever truncated."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mindxtrain_assets.corpus.rows import Row
from mindxtrain_assets.lineage.job import Job
from mindxtrain_assets.lineage.roots import read_pin
from mindxtrain_assets.packing.chat import ChatEncoder, Unencodable
from mindxtrain_assets.packing.tree import Sequence

TOO_LONG, UNRENDERABLE = "too long", "unrenderable"


@dataclass
class Fitted:
    rows: list[tuple[Row, list[Sequence]]] = field(default_factory=list)
    set_aside: list[dict[str, Any]] = field(default_factory=list)
    longest: int = 0

    @property
    def sequences(self) -> list[Sequence]:
        return [sequence for _, sequences in self.rows for sequence in sequences]


def token_limit(job: Job) -> int:
    return job.recipe.data.token_limit(read_pin(job.input("base_model")).context_tokens)


def fit(rows: Iterable[Row], encoder: ChatEncoder, limit: int) -> Fitted:
    fitted = Fitted()
    for row in rows:
        try:
            sequences = encoder.encode(row["row_id"], row)
        except Unencodable as error:
            cause, reason = UNRENDERABLE, str(error)
        else:
            length = max(len(sequence.tokens) for sequence in sequences)
            fitted.longest = max(fitted.longest, length)
            if length <= limit:
                fitted.rows.append((row, sequences))
                continue
            cause, reason = TOO_LONG, f"{length} tokens, and the limit is {limit}"
        fitted.set_aside.append({"row_id": row["row_id"], **row["sources"][0], "cause": cause, "reason": reason})
    return fitted
