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
from mindxtrain_assets.data.reading.logs import call_in, records_in
from mindxtrain_assets.data.reading.logs.call import REASONS, Call, Metadata
from mindxtrain_assets.data.reading.redaction import redacted
from mindxtrain_assets.data.reading.subjects import AS_ID, id_of, subject_ids
from mindxtrain_assets.recipe.data import NO_FIELDS, Fields

REDACTED = "mindxtrain_redacted_1"
"""The one key of each line of a redacted copy. Its number is the version of that format."""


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
    metadata: Metadata | None = field(default=None, compare=False)
    """Of a logged call."""
    cause: str | None = None
    """Where a line of a log is no row, and no fault either, its name in the row funnel."""
    call: Call | None = field(default=None, compare=False, repr=False)
    """As its log's format has read it."""
    parts: tuple["Read", ...] = ()
    """Stand in its place, where a line holds several records."""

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
        if not subjects:
            return self
        logged = subject_digests(self.metadata).values() if self.metadata else ()
        own = subjects.intersection([*subject_ids(self.value), *logged]).difference(self.former_ids)
        return replace(self, former_ids=(*self.former_ids, *sorted(own))) if own else self

    def of(self, raw: Any) -> "Read":
        return replace(self, raw=raw)

    def stop_message(self, file: object) -> str:
        fix = "" if ". " in str(self.reason) else " Mend the file, or move it away."
        end = "" if "--set" in str(self.reason) else "."
        return f"A file cannot be read:\n  {file}:{self.line}: {self.reason}{end}{fix}"


def call_id(metadata: Metadata | None) -> str | None:
    return text_id(f"call\0{metadata.call}") if metadata and metadata.call else None


def with_conversation(read: Read, conversation: Conversation) -> Read:
    """The id that it had becomes one of its former ids."""
    identifier = row_id(conversation)
    former = tuple(sorted({*read.former_ids, str(read.row_id)} - {identifier}))
    return replace(read, conversation=conversation, row_id=identifier, former_ids=former, has_one_reading=False)


def _other_ids(value: Any, as_formerly_parsed: Any, fields: Fields) -> set[str]:
    ids = former_ids(value if as_formerly_parsed is None else as_formerly_parsed)
    with suppress(BadRow):
        ids.update([row_id(to_conversation(value, NO_FIELDS)[0])] if fields != NO_FIELDS else [])
    return ids


def _read_one(line: int, value: Any, fields: Fields) -> Read:
    """Without its former ids."""
    call = None
    try:
        if (call := call_in(value, fields)) and call.cause:
            return Read(line, reason=REASONS[call.cause], cause=call.cause, metadata=call.metadata)
        conversation, unused = to_conversation(call.row if call else value, fields)
        read = Read(line, conversation, row_id(conversation), unused=tuple(unused))
    except BadRow as error:
        read = Read(line, reason=str(error), stops_run=isinstance(error, Unaccounted), suggested=error.suggested)
    return replace(read, metadata=call.metadata, call=call) if call else read


def read_value(line: int, value: Any, fields: Fields = NO_FIELDS, as_formerly_parsed: Any = None) -> Read:
    if fields.redact and isinstance(value, dict) and REDACTED in value:
        return Read(line, parts=tuple(_from_redacted(line, each) for each in value[REDACTED]))
    with suppress(BadRow):  # Reading it as one row then says what is wrong.
        if records := records_in(value, fields):
            return Read(line, parts=tuple(read_value(line, each, fields).of(each) for each in records))
    read = _read_one(line, value, fields)
    turns = read.conversation["messages"] if read.conversation else None
    if turns and value == {"messages": turns} and all(turn.keys() == {"role", "content"} for turn in turns):
        # As dreams are, which spares them the rest.
        read = Read(line, read.conversation, read.row_id, has_one_reading=True, value=value)
    else:
        others = {*_other_ids(value, as_formerly_parsed, fields), call_id(read.metadata)} - {read.row_id}
        read = replace(read, former_ids=tuple(sorted(filter(None, others))), value=value)
    return with_conversation(read, redacted(read.conversation, fields.redact)) if fields.redact and turns else read


def to_redacted(read: Read) -> dict[str, Any]:
    """What is stored of a row in place of its source's text: its conversation, and digests for the rest."""
    digests = subject_digests(read.metadata) if read.metadata else {}
    about = read.metadata and read.metadata.to_dict() | {name: AS_ID + each for name, each in digests.items()}
    kept = {"conversation": read.conversation, "metadata": about, "ids": sorted(read.ids - {read.row_id})}
    return kept | {"reason": read.reason, "cause": read.cause, "unused": read.unused}


def _from_redacted(line: int, stored: dict[str, Any]) -> Read:
    text, about = stored["conversation"], stored["metadata"]
    known = {"reason": stored["reason"], "cause": stored["cause"], "unused": tuple(stored["unused"]), "raw": stored}
    metadata = None if about is None else Metadata(**about)
    return Read(line, text, text and row_id(text), former_ids=tuple(stored["ids"]), metadata=metadata, **known)


def subject_digests(metadata: Metadata) -> dict[str, str]:
    """Its user and session, each by its id as a subject."""
    named = {"user": metadata.user, "session": metadata.session}
    return {name: id_of(name, value) for name, value in named.items() if value}
