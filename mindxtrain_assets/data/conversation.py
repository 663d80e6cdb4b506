"""The one canonical form of a row, and the ids derived from it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

from mindxtrain_assets.core.hashing import digest_bytes, digest_json

Message = dict[str, Any]
Kind = Literal["chat", "text", "pair", "undesirable"]
ID_LENGTH = 32
TEXT = "text"
"""The role of plain text, which is a row's only message and passes through no chat template."""


IMAGE = "<image>"
"""Marks the place of each of a message's `images`, which are data URIs."""


CONTEXT_ONLY = {"weight": 0}
"""Marks an assistant's turn that the model sees and does not learn, as in OpenAI's format."""


class Conversation(TypedDict):
    messages: list[Message]
    tools: NotRequired[list[Any]]
    rejected: NotRequired[list[Message]]
    """In a preference pair: the worse ending. `messages` has the chosen one."""
    fork: NotRequired[int]
    """Where in `messages` the two endings part, unless that is at the last message. Not part of the row's id."""
    label: NotRequired[Literal[False]]
    """An undesirable KTO example. A desirable one is an ordinary conversation."""


C = TypeVar("C", bound=Conversation)


class BadRow(ValueError):
    """Why one row is set aside. The text is stored and shown, so it quotes no content."""

    def __init__(self, reason: str, suggested: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.suggested = dict(suggested or {})
        """The `data.fields` that might read the row."""


def conversation_in(row: Mapping[str, Any]) -> Conversation:
    """A stored row without its ids and places."""
    return cast(Conversation, {key: row[key] for key in Conversation.__annotations__ if key in row})


def is_text(conversation: Conversation) -> bool:
    return bool(conversation["messages"][0]["role"] == TEXT)


def all_messages(conversation: Conversation) -> list[Message]:
    return [*conversation["messages"], *conversation.get("rejected", ())]


def images_in(messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(image for message in messages for image in message.get("images", ()))


def kind_of(conversation: Conversation) -> Kind:
    if "label" in conversation:
        return "undesirable"
    return "pair" if "rejected" in conversation else "text" if is_text(conversation) else "chat"


def with_an_answer(row: C) -> C:
    """To be evaluated or compared, plain text asks for its second half. Any other row stays as it is."""
    if not is_text(row) or len(row["messages"]) > 1:
        return row
    text = row["messages"][0]["content"]
    middle = len(text) // 2
    at = space if (space := text.rfind(" ", 0, middle + 1)) > middle // 2 else middle
    halves = [{"role": TEXT, "content": text[:at]}, {"role": "assistant", "content": text[at:]}]
    return cast(C, {**row, "messages": halves})


def answer_turns(conversation: Conversation) -> list[int]:
    """The assistant's turns that are learned."""
    turns = enumerate(conversation["messages"])
    return [index for index, message in turns if message["role"] == "assistant" and "weight" not in message]


def before_turn(conversation: Conversation, turn: int) -> Conversation:
    """The conversation up to a turn, as a client would send it."""
    sent = ({key: value for key, value in each.items() if key != "weight"} for each in conversation["messages"][:turn])
    earlier: Conversation = {"messages": list(sent)}
    if "tools" in conversation:
        earlier["tools"] = conversation["tools"]
    return earlier


def row_id(conversation: Conversation) -> str:
    try:
        return digest_json({key: value for key, value in conversation.items() if key != "fork"})[:ID_LENGTH]
    except UnicodeEncodeError:
        raise BadRow("holds half of a surrogate pair, which is not text") from None
    except ValueError:
        raise BadRow("holds NaN or Infinity, which JSON does not allow") from None
    except TypeError:
        raise BadRow("a tool or tool call holds a value that JSON cannot, such as a date; save it as text") from None


def text_id(text: str) -> str:
    """The id of stored text that is no row, such as an unreadable line."""
    return digest_bytes(b"text\0" + text.encode(errors="backslashreplace"))[:ID_LENGTH]


def prompt_id(conversation: Conversation) -> str:
    """The id of the turns before the first answer. Rows with the same one stay on one side of the split."""
    first = next((index for index, turn in enumerate(conversation["messages"]) if turn["role"] == "assistant"), None)
    return digest_json(conversation["messages"][:first])[:ID_LENGTH]


def corpus_hash(row_ids: Iterable[str]) -> str:
    return digest_json(sorted(set(row_ids)))
