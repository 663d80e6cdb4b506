"""The training rows as the baselines see them: one answer at a time, with what was asked before it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mindxtrain_assets.data.conversation import Message
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.calls import tools_in
from mindxtrain_assets.metrics.exchanges import exchanges
from mindxtrain_assets.metrics.metric import Call
from mindxtrain_assets.metrics.samples import Reply
from mindxtrain_assets.model.encoding.tool_template import uses_tools


@dataclass(frozen=True, eq=False)
class Known:
    row_id: str
    agent: str
    first_seen: str
    """Empty for a row without a date."""
    asked: list[Message]
    text: str
    calls: list[Call]
    has_tools: bool

    @property
    def label(self) -> str:
        """In a conversation with tools, the tools that it calls."""
        return tools_in(self.calls) if self.has_tools else self.text.strip()

    @property
    def reply(self) -> Reply:
        reply = Reply(text=self.text, row_id=self.row_id)
        if self.calls:
            reply["calls"] = self.calls
        return reply


def known_in(rows: Iterable[Row]) -> list[Known]:
    return [
        Known(row["row_id"], row["agent"], row["first_seen"] or "", *exchange, uses_tools(row))
        for row in rows
        for exchange in exchanges(row)
    ]


def commonest(known: Sequence[Known]) -> Known:
    """The commonest answer among those with the commonest label, which with tools is the commonest tool."""
    ((label, _),) = Counter(each.label for each in known).most_common(1)
    ((text, _),) = Counter(each.text for each in known if each.label == label).most_common(1)
    return next(each for each in known if each.text == text)
