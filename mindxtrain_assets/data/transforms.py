"""`data.transforms`: the user's own functions, each of which changes a row or leaves it out.

A row keeps the id that it has in its source, so that a tombstone, a purge and a trace find it whatever the functions
do, and however they are edited. All that looks at its text, and its prompt's id, follow the changed row.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.conversation import TEXT, BadRow, Conversation, images_in, row_id
from mindxtrain_assets.data.reading.forms import to_conversation
from mindxtrain_assets.data.reading.keys import key_names
from mindxtrain_assets.data.reading.read import Read
from mindxtrain_assets.recipe.data import NO_FIELDS
from mindxtrain_assets.recipe.user_functions import call_users, load_function

KEY = "data.transforms"
_SHAPE = 'Return {"messages": [{"role": …, "content": …}, …]}, or None to leave the row out.'


def _as_written(row: Any, chosen_turns: int) -> dict[str, Any]:
    """A returned row in a form that the reader takes, so that it is checked as a source's row is."""
    if not isinstance(row, dict) or not isinstance(turns := row.get("messages"), list) or not turns:
        raise BadRow(f"a {type(row).__name__} without a list of messages")
    if others := row.keys() - {"messages", "tools", "rejected", "label"}:
        raise BadRow(f"it has a key that would not be used: {key_names(map(str, others))}")
    if not all(isinstance(turn, dict) and isinstance(turn.get("images", []), list) for turn in turns):
        raise BadRow("a message is not a dict, or its images are not a list")
    if len(row) == len(turns) == 1 and turns[0].get("role") == TEXT:
        return {TEXT: turns[0].get("content") or ""}
    rest = row | {"images": list(images_in(turns))}
    turns = [{key: value for key, value in turn.items() if key != "images"} for turn in rest.pop("messages")]
    if "rejected" not in row:
        return rest | {"messages": turns}
    if not isinstance(row["rejected"], list):
        raise BadRow("rejected is not a list of messages")
    return rest | {"chosen": turns, "rejected": turns[:-chosen_turns] + row["rejected"]}


def _changed(reference: str, function: Callable[..., Any], row: Conversation, place: str) -> Conversation | None:
    given = {key: value for key, value in row.items() if key != "fork"}
    returned = call_users(f"{KEY}: {reference}", f"the row at {place}", function, deepcopy(given))
    if returned is None:
        return None
    if isinstance(returned, dict) and returned == given:
        return row
    chosen_turns = len(row["messages"]) - row.get("fork", len(row["messages"]) - 1)
    try:
        changed, unused = to_conversation(_as_written(returned, chosen_turns), NO_FIELDS)
        if unused:
            raise BadRow(f"it has a key that would not be used: {', '.join(unused)}")
        row_id(changed)
    except BadRow as error:
        reason = str(error).partition(", but would not be used")[0]  # The reader's advice is about data.fields.
        raise InputError(f"{KEY}: {reference} returned a bad row:\n  {place}: {reason}\n{_SHAPE}") from None
    return changed


class Transforms:
    """The functions of a recipe, in its order. Making one imports them."""

    def __init__(self, references: tuple[str, ...]) -> None:
        self.functions = [(reference, load_function(reference, KEY, "row")) for reference in references]

    def apply(self, read: Read, file: str) -> Read:
        if (row := read.conversation) is None or not self.functions:
            return read
        for reference, function in self.functions:
            if (row := _changed(reference, function, row, f"{file}:{read.line}")) is None:
                return replace(read, left_out_by=reference)
        new_id = row_id(row)
        return replace(read, conversation=row, transformed_id=None if new_id == read.row_id else new_id)
