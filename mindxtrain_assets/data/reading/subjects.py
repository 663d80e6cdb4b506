"""A subject is a person or account, known by a value in a field of the rows, such as user_id=42.

It is forgotten by an id of the same form as a row's. That id then counts among the ids of every row with that value, so
tombstones, purges and their copies need nothing of their own for it.
"""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import SUBJECT_MARK
from mindxtrain_assets.data.conversation import ID_LENGTH, text_id
from mindxtrain_assets.data.reading.fields import parsed
from mindxtrain_assets.data.reading.keys import key_of

AS_ID = "subject:"
LONGEST_VALUE, _DEEPEST = 256, 12


def id_of(field: str, value: Any) -> str:
    """42, "42" and 42.0 are one value, and letter case does not count. One behind `AS_ID` is an id already."""
    if isinstance(value, str) and value.startswith(AS_ID):
        return value.removeprefix(AS_ID)
    text = unicodedata.normalize("NFC", str(value)).strip().casefold()
    text = text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text
    return (SUBJECT_MARK + text_id(f"subject\0{field}\0{text}"))[:ID_LENGTH]


def subjects_among(ids: Iterable[str]) -> frozenset[str]:
    return frozenset(each for each in ids if each.startswith(SUBJECT_MARK))


def subject_id(given: str) -> str:
    """From FIELD=VALUE."""
    field, _, value = (part.strip() for part in given.partition("="))
    if not (field and value) or len(value) > LONGEST_VALUE:
        raise InputError(f"Write a subject as FIELD=VALUE, such as user_id=42, in up to {LONGEST_VALUE} characters.")
    return id_of(key_of(field), value)


def subject_ids(value: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Of each short value in a row, at any depth: by its key, and by each longer end of its dotted path."""
    if isinstance(inner := parsed(value), dict) and len(path) < _DEEPEST:
        for key, each in inner.items():
            yield from subject_ids(each, (*path, key_of(str(key))))
    elif isinstance(inner, list):
        yield from (found for each in inner for found in subject_ids(each, path))
    elif value is not None and not isinstance(value, bytes) and len(str(value)) <= LONGEST_VALUE:
        yield from (id_of(".".join(path[start:]), value) for start in range(len(path)))
