"""What every format gives for one row: a conversation or a reason, with its line."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mindxtrain_assets.corpus.conversation import BadRow, Conversation, row_id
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
