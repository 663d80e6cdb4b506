"""What every format gives for one row: a conversation or a reason, with its line."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mindxtrain_assets.data.conversation import BadRow, Conversation, row_id, text_id
from mindxtrain_assets.data.reading.former_ids import former_ids
from mindxtrain_assets.data.reading.forms import to_conversation
from mindxtrain_assets.data.reading.keys import Unaccounted
from mindxtrain_assets.data.reading.subjects import subject_ids
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields


@dataclass(frozen=True)
class Read:
    line: int
    conversation: Conversation | None = None
    row_id: str | None = None
    reason: str | None = None
    stops_run: bool = False
    """The file as a whole would be misread, or rows may follow that cannot be found, let alone counted."""
    former_ids: tuple[str, ...] = ()
    """Those that it has in an earlier release, or without `data.fields`."""
    unused: tuple[str, ...] = ()
    suggested: Mapping[str, str] = field(default_factory=dict)
    """The `data.fields` that might read it."""
    has_one_reading: bool = False
    transformed_id: str | None = None
    """That of `conversation`, where `data.transforms` changed it. `row_id` is still the source's."""
    left_out_by: str | None = None
    """The transform that returned None for it."""
    raw: Any = field(default=None, compare=False, repr=False)
    """All that the file holds for it, as text or as cells. None where that was too long to keep."""
    value: Any = field(default=None, compare=False, repr=False)
    """The same, as keys and values."""

    @property
    def text(self) -> str | None:
        return self.raw if isinstance(self.raw, str | None) else json.dumps(self.raw, ensure_ascii=False, default=str)

    @property
    def text_id(self) -> str | None:
        """The id that it keeps however it is read, or fails to be."""
        return None if self.has_one_reading or (text := self.text) is None else text_id(text)

    @property
    def ids(self) -> set[str]:
        """All its ids. A tombstone on any of them holds for it."""
        return {each for each in (self.row_id, self.text_id, *self.former_ids) if each}

    def with_subjects(self, subjects: frozenset[str]) -> "Read":
        """With the ids of those of these subjects that it belongs to."""
        own = subjects.intersection(subject_ids(self.value)) if subjects else ()
        return replace(self, former_ids=(*self.former_ids, *sorted(own))) if own else self

    def of(self, raw: Any) -> "Read":
        return replace(self, raw=raw)

    def stop_message(self, file: object) -> str:
        fix = "" if ". " in str(self.reason) else " Mend the file, or move it away."
        end = "" if "--set" in str(self.reason) else "."
        return f"A file cannot be read:\n  {file}:{self.line}: {self.reason}{end}{fix}"


def _other_ids(value: Any, as_formerly_parsed: Any, fields: Fields) -> set[str]:
    ids = former_ids(value if as_formerly_parsed is None else as_formerly_parsed)
    with suppress(BadRow):
        ids.update([row_id(to_conversation(value, NO_FIELDS)[0])] if fields != NO_FIELDS else [])
    return ids


def read_value(line: int, value: Any, fields: Fields = NO_FIELDS, as_formerly_parsed: Any = None) -> Read:
    try:
        conversation, unused = to_conversation(value, fields)
        identifier = row_id(conversation)
    except BadRow as error:
        others = tuple(sorted(_other_ids(value, as_formerly_parsed, fields)))
        stops = isinstance(error, Unaccounted)
        return Read(line, reason=str(error), stops_run=stops, former_ids=others, suggested=error.suggested, value=value)
    is_as_written = value == conversation == {"messages": conversation["messages"]}
    if is_as_written and all(message.keys() == {"role", "content"} for message in conversation["messages"]):
        # As dreams are, which spares them the rest.
        return Read(line, conversation, identifier, has_one_reading=True, value=value)
    others = tuple(sorted(_other_ids(value, as_formerly_parsed, fields) - {identifier}))
    return Read(line, conversation, identifier, former_ids=others, unused=tuple(unused), value=value)
