"""Requests and replies as APIs log them, and the other names under which trainers keep the two sides of a pair."""

from typing import Any

from mindxtrain_assets.corpus.conversation import BadRow
from mindxtrain_assets.corpus.reading.fields import Row, parsed
from mindxtrain_assets.corpus.reading.keys import Account, key_names
from mindxtrain_assets.corpus.reading.messages import is_turn, is_turns

_REQUESTS = ("input", "request", "prompt", "inputs", "body")
_OTHER_NAMES = {
    "chosen": ("chosen_messages", "chosen_response", "response_chosen", "preferred_output"),
    "rejected": ("rejected_messages", "rejected_response", "response_rejected", "non_preferred_output"),
    "system": ("system_prompt", "system_message"),
    "tools": ("functions",),
}
PAIR_NAMES = tuple((side, *_OTHER_NAMES[side]) for side in ("chosen", "rejected"))


def unwrap_request(row: Row, account: Account) -> None:
    """Lifts the keys of a logged request into the row, and gives other trainers' keys our names."""
    for key in _REQUESTS:
        if is_turns(inner := parsed(row.get(key))):
            row[key] = inner
        elif isinstance(inner, dict) and is_turns(inner.get("messages")) and row.get("messages") is None:
            del row[key]
            for name, value in account.open(inner).items():
                row[name if row.get(name) is None else f"{key}.{name}"] = value
    if "input" in row and row.get("instruction") is None and row.get("system") is None and is_turns(row["input"]):
        row["system"] = row.pop("instructions", None)
    for ours, theirs in _OTHER_NAMES.items():
        for name in theirs:
            if row.get(name) is not None and row.get(ours) in (None, ""):
                row[ours] = row.pop(name)


def unwrap_reply(value: Any, key: str, is_of_turns: bool) -> Any:
    """The turn within an API's reply. A JSON string is opened only where the prompt was turns too."""
    reply = parsed(value) if is_of_turns else value
    if isinstance(reply, dict) and isinstance(choices := reply.get("choices"), list) and choices:
        if not (isinstance(choices[0], dict) and is_turn(choices[0].get("message"))):
            return value
        if len(choices) > 1:
            raise BadRow(f"{key} has {len(choices)} choices, and any could be the answer; keep one")
        reply = choices[0]
    if not isinstance(reply, dict):
        return reply if is_turns(reply) else value
    ending = next((reply[name] for name in ("finish_reason", "stop_reason", "done_reason") if name in reply), None)
    turns = next((reply[name] for name in ("message", "messages", "output") if _are_turns(reply.get(name))), reply)
    if not _are_turns(turns):
        if is_of_turns and (signs := key_names(reply.keys() & {"error", "candidates", "generations", "choices"})):
            raise BadRow(f"{key} is a reply with {signs}, and holds no answer that can be read")
        return value
    if ending in ("length", "max_tokens", "content_filter"):
        raise BadRow(f"{key} was cut off by the service, so it would teach answers that do not end")
    return turns


def _are_turns(value: Any) -> bool:
    return is_turn(value) or is_turns(value)
