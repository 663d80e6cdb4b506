"""What every format gives for one row: a conversation or a reason, with its line."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mindxtrain_assets.corpus.conversation import BadRow, Conversation, row_id, text_id
from mindxtrain_assets.corpus.reading.forms import as_formerly_read, to_conversation


@dataclass(frozen=True)
class Read:
    line: int
    conversation: Conversation | None = None
    row_id: str | None = None
    reason: str | None = None
    ends_file: bool = False
    """Rows may follow that cannot be found, let alone counted."""
    former_id: str | None = None
    raw: Any = field(default=None, compare=False, repr=False)
    """All that the file holds for it, as text or as cells. None where that was too long to keep."""

    @property
    def text(self) -> str | None:
        return self.raw if isinstance(self.raw, str | None) else json.dumps(self.raw, ensure_ascii=False, default=str)

    @property
    def stored_id(self) -> str | None:
        """By which it can be forgotten. What cannot be read as a row is known by its text."""
        if self.row_id or (text := self.text) is None:
            return self.row_id
        return text_id(text)

    def of(self, raw: Any) -> "Read":
        return replace(self, raw=raw)


def _former_id(value: dict[str, Any]) -> str | None:
    with suppress(BadRow):
        if former := as_formerly_read(value):
            return row_id(to_conversation(former))
    return None


def read_value(line: int, value: Any) -> Read:
    try:
        conversation = to_conversation(value)
        identifier, former = row_id(conversation), _former_id(value)
    except BadRow as error:
        return Read(line, reason=str(error))
    return Read(line, conversation, identifier, former_id=None if former == identifier else former)
