"""The shapes that a row may have, each declared in a file of this folder. docs/data.md describes them."""

from collections.abc import Collection
from typing import Any

from mindxtrain_assets.data.conversation import BadRow, Conversation, is_text
from mindxtrain_assets.data.reading.fields import as_options, suggest_fields
from mindxtrain_assets.data.reading.forms import chat, pair, text
from mindxtrain_assets.data.reading.forms.leftovers import unused_keys
from mindxtrain_assets.data.reading.forms.row_reader import RowReader
from mindxtrain_assets.data.reading.keys import Unaccounted, key_names, key_of, looks_like
from mindxtrain_assets.data.reading.limits import check_depth
from mindxtrain_assets.recipe.data import Fields

FORMS = (text.FORM, pair.FORM, chat.FORM)
"""In the order in which they are tried."""
EXPECTED = f"{', '.join(form.keys for form in FORMS[:0:-1])} or {FORMS[0].keys}"
_MEDIA = ("audio", "audios", "video", "videos")


def names_a_form(keys: Collection[str]) -> bool:
    return any(form.is_named_by(keys) for form in FORMS)


def _unknown(reader: RowReader) -> BadRow:
    row = reader.whole
    lists = [key for key, value in row.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if wrapped := key_names(key for key in lists if names_a_form({key_of(str(inner)) for inner in row[key][0]})):
        return BadRow(f"the rows are wrapped in {wrapped}; save that list by itself")
    if (reader.mapped or names_a_form(row)) and (nulls := key_names(key for key in row if row[key] is None)):
        return BadRow(f"null or empty: {nulls}")
    found = f", and found {key_names(row)}" if key_names(row) else ""
    return reader.with_a_guess(f"no conversation; expected {EXPECTED}{found}")


def _in_a_form(row: Any, fields: Fields) -> tuple[Conversation, list[str]]:
    if not isinstance(row, dict):
        raise BadRow('not a JSON object; write {"messages": […]}')
    check_depth(row)
    reader = RowReader(row, fields)
    if media := key_names(key for key in _MEDIA if reader.row.get(key)):
        raise BadRow(f"has {media}, and only text and images can be trained on")
    for form in FORMS:
        if conversation := form.read(reader):
            return conversation, unused_keys(reader, conversation)
    raise _unknown(reader)


def _by_a_guess(row: Any, fields: Fields) -> tuple[Conversation, list[str]]:
    try:
        conversation, unused = _in_a_form(row, fields)
        if not is_text(conversation):
            return conversation, unused
        if not (paths := suggest_fields(RowReader(row, fields).whole)):
            raise BadRow("has a text, and no label or answer")
    except BadRow as error:
        if not (paths := error.suggested):
            raise
    conversation, unused = _in_a_form(row, fields.model_copy(update=paths))
    if unused and "answer" in paths and not looks_like(paths["answer"], None, in_text=True):
        others = key_names([paths["answer"], *unused])
        raise Unaccounted(f"any of {others} may be the answer. Say which, as in {as_options(paths)}", paths)
    return conversation, unused


def to_conversation(row: Any, fields: Fields) -> tuple[Conversation, list[str]]:
    """Reads a row in the first form that fits. Also gives the keys that were neither used nor known to be harmless."""
    return _by_a_guess(row, fields) if fields.guess and not fields.paths() else _in_a_form(row, fields)
