"""Requests and replies as APIs log them, and the other names under which trainers keep the two sides of a pair."""

from typing import Any

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.fields import Row, parsed
from mindxtrain_assets.data.reading.keys import Account
from mindxtrain_assets.data.reading.messages import is_turn, is_turns

_REQUESTS = ("input", "request", "prompt", "inputs", "body")
_OTHER_NAMES = {
    "chosen": ("chosen_messages", "chosen_response", "response_chosen", "preferred_output"),
    "rejected": ("rejected_messages", "rejected_response", "response_rejected", "non_preferred_output"),
    "system": ("system_prompt", "system_message"),
    "tools": ("functions",),
}
_ENDINGS = ("finish_reason", "finishReason", "stop_reason", "done_reason")
_OF_A_CHOICE = {"message", "delta", "content", *_ENDINGS}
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


def _is_said(value: Any) -> bool:
    turns = value if isinstance(value, list) else [value]
    return any(
        is_turn(turn) and turn.get("role", turn.get("type")) in ("assistant", "model", "function_call")
        for turn in turns
    )


def unwrap_reply(value: Any, key: str) -> Any:
    """What was said, where the value is an API's reply or JSON text of one. Any other value stays as it is."""
    if not isinstance(reply := parsed(value), dict):
        return reply if _is_said(reply) else value
    choices = reply.get("choices") or reply.get("candidates")
    if is_listed := isinstance(choices, list) and isinstance(choices[0], dict) and bool(_OF_A_CHOICE & {*choices[0]}):
        if len(choices) > 1:
            raise BadRow(f"{key} has {len(choices)} choices, and any could be the answer; keep one")
        reply = choices[0]
    inner = (reply.get(name) for name in ("message", "messages", "output", "content"))
    said = next(filter(_is_said, (*inner, reply)), reply.get("text") if is_listed else None)
    if said is None:
        is_failed = reply.keys() == {"error"} and isinstance(reply["error"], dict)
        if is_listed or is_failed or {"model", "usage"} <= reply.keys():
            raise BadRow(f"{key} is the reply of an API, and holds no answer that can be read")
        return value
    if any(str(reply.get(name)).lower() in ("length", "max_tokens", "content_filter") for name in _ENDINGS):
        raise BadRow(f"{key} was cut off by the service, so it would teach answers that do not end")
    return said
