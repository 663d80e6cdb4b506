"""The declaration of a row form, and the parts of a row that several forms read alike."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mindxtrain_assets.data.conversation import (
    CONTEXT_ONLY,
    TEXT,
    BadRow,
    Conversation,
    Message,
    answer_turns,
)
from mindxtrain_assets.data.reading.envelopes import unwrap_request
from mindxtrain_assets.data.reading.fields import Row, as_options, suggest_fields, take_mapped
from mindxtrain_assets.data.reading.images import attach_images
from mindxtrain_assets.data.reading.keys import (
    Account,
    Unaccounted,
    key_of,
)
from mindxtrain_assets.data.reading.messages import (
    is_parts,
    is_turn,
    is_turns,
    take,
    to_messages,
    to_text,
)
from mindxtrain_assets.data.reading.tools import decoded, to_tools
from mindxtrain_assets.recipe.data import Fields

TURNS = ("messages", "conversations", "conversation")
QUESTIONS = ("instruction", "prompt", "question", "query", "input")
ANSWERS = ("completion", "output", "response", "answer")
_DESIRABLE = dict.fromkeys(("true", "yes", "good", "desirable", "correct", "chosen", "accepted"), True)
_DESIRABLE |= dict.fromkeys(
    ("false", "no", "bad", "undesirable", "incorrect", "wrong", "rejected", "-1", "-1.0"), False
)
# Elsewhere than in TRL's form these may be classes.
_DESIRABLE_IN_KTO = _DESIRABLE | {"1": True, "1.0": True, "0": False, "0.0": False}


def as_context(messages: list[Message]) -> list[Message]:
    return [message | CONTEXT_ONLY if message["role"] == "assistant" else message for message in messages]


def _refuse_columns(row: Row) -> None:
    def is_column(value: Any) -> bool:
        if isinstance(value, dict):
            return bool(value) and all(str(key).isdigit() for key in value)
        return isinstance(value, list) and bool(value) and all(isinstance(each, str | list) for each in value)

    values = [value for value in row.values() if value is not None]
    is_table = values and all(map(is_column, values)) and len(set(map(len, values))) == 1
    if (is_table and (len(values) > 1 or isinstance(values[0], dict))) or {"columns", "data"} <= row.keys():
        raise Unaccounted("holds the columns of a table, not a row. In pandas, save it with orient='records'")


class RowReader:
    """One row. Each key is popped from `row` as it is used, and what is left must be accounted for."""

    def __init__(self, written: Row, fields: Fields) -> None:
        self.account = Account(frozenset(map(key_of, fields.ignore)))
        self.row = self.account.open(written)
        self.whole = dict(self.row)
        _refuse_columns(self.row)
        self.mapped = take_mapped(self.row, fields, self.account) if fields.paths() else {}
        if not self.mapped.keys() & {"messages", "prompt", TEXT}:
            unwrap_request(self.row, self.account)
        self.is_of_turns = False

    def first(self, keys: tuple[str, ...]) -> str | None:
        return next((key for key in keys if self.row.get(key) is not None), None)

    def take(self, part: str, *keys: str) -> tuple[str, Any]:
        """The key that holds a part, and its value, which is None if the row has none."""
        if part in self.mapped:
            return self.mapped[part][0]
        key = self.first(keys)
        return key or part, self.row.pop(key or "", None)

    def turns(self, value: Any, role: str, key: str) -> list[Message]:
        if is_turn(value) or is_turns(value):
            return to_messages(value if isinstance(value, list) else [value], self.account)
        is_content = is_parts(value) and (
            len(value) == 1 or any("type" in part for part in value if isinstance(part, dict))
        )
        if not (content := value if is_content else to_text(value, key)) or not str(content).strip():
            raise BadRow(f"{key} is null or empty")
        return to_messages([{"role": role, "content": content}], self.account)

    def _history(self) -> list[Message]:
        history = decoded(take(self.row, "history") or [], "history is")
        if is_turns(history):
            return to_messages(history, self.account)
        if not isinstance(history, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
            raise BadRow("history is not a list of [question, answer] pairs")
        sides = (zip(pair, ("user", "assistant"), strict=True) for pair in history)
        return [turn for pair in sides for value, role in pair for turn in self.turns(value, role, "history")]

    def _question(self) -> list[Message]:
        """The question, with its input and context. Answers within it are marked as not to be learned."""
        if not (parts := self.mapped.get("prompt")):
            if not (key := self.first((*QUESTIONS, TEXT) if "answer" in self.mapped else QUESTIONS)):
                return []
            keys = [key] if is_turns(self.row[key]) else dict.fromkeys((key, "input", "context"))
            parts = [(each, self.row.pop(each, None)) for each in keys]
        if len(parts := [(key, value) for key, value in parts if value not in (None, "")] or parts[:1]) == 1:
            self.is_of_turns = is_turns(parts[0][1])
            return self._history() + as_context(self.turns(parts[0][1], "user", parts[0][0]))
        texts = (self.turns(value, "user", key)[0]["content"] for key, value in parts if str(value).strip())
        return self._history() + self.turns("\n\n".join(texts), "user", parts[0][0])

    @cached_property
    def opening(self) -> tuple[list[Message], bool]:
        """The row's turns or its question, if it has either, and whether it was the turns."""
        key, listed = ("", None) if "prompt" in self.mapped else self.take("messages", *TURNS)
        if listed is None:
            messages = [] if "messages" in self.mapped else self._question()
        elif isinstance(turns := decoded(listed, f"{key} is text and"), list) and turns:
            messages, self.is_of_turns = to_messages(turns, self.account), True
        else:
            raise BadRow(f"{key} is not a list of turns, or is empty")
        key, system = self.take("system", "system", "system_prompt")
        first = self.turns(system, "system", key) if system and str(system).strip() else []
        return (messages if messages[:1] == first else first + messages), listed is not None

    def answer_key(self) -> str | None:
        """The key of the answer. Of several, that which goes with the question's key; the others count as unused."""
        usual = "output" if "instruction" in self.whole else "completion" if "prompt" in self.whole else ""
        if usual in self.row:
            return usual
        given = [key for key in ANSWERS if self.row.get(key) is not None]
        if any(self.row[key] != self.row[given[0]] for key in given):
            raise BadRow(f"{' and '.join(given)} differ, and either could be the answer; set data.fields.answer")
        return next(iter(given), None) or next((key for key in ANSWERS if key in self.row), None)

    def with_a_guess(self, reason: str) -> BadRow:
        guess = {} if self.mapped else suggest_fields(self.whole)
        return BadRow(f"{reason}. Try {as_options(guess)}" if guess else reason, guess)

    def _is_undesirable(self) -> bool:
        """Reads the KTO label. One that is not understood stays in the row, and stops the run."""
        key = self.first(("kto_tag", "label")) or ""
        is_kto = key == "kto_tag" or ("completion" in self.whole and not self.mapped)
        is_desirable = (_DESIRABLE_IN_KTO if is_kto else _DESIRABLE).get(str(self.row.get(key)).strip().lower())
        if is_desirable is not None:
            del self.row[key]
        return is_desirable is False

    def completed(self, conversation: Conversation) -> Conversation:
        """Checks a conversation of turns, and adds the row's images, tools and label."""
        if not any(message["role"] == "assistant" for message in conversation["messages"]):
            raise BadRow("no assistant answer to learn from")
        if not answer_turns(conversation):
            raise BadRow("every answer is switched off, so there is nothing to learn")
        if conversation["messages"][0]["role"] == "assistant":
            raise BadRow("the first answer has no prompt before it")
        if attach_images(conversation["messages"], self.row.get("images") or self.row.get("image")):
            self.row.pop("images", None), self.row.pop("image", None)
        key, offered = self.take("tools", "tools", "functions")
        if tools := to_tools(offered, key):
            conversation["tools"] = tools
        if self._is_undesirable():
            conversation["label"] = False
        return conversation


@dataclass(frozen=True)
class Form:
    """One shape that a row may have."""

    keys: str
    """As an error lists them."""
    is_named_by: Callable[[Collection[str]], bool]
    """Whether these keys, such as a table's header, are of this form."""
    read: Callable[[RowReader], Conversation | None]
    """Returns None for a row of another form."""
