"""Accounts for the keys that a form did not use. One without which training would go wrong stops the run."""

from typing import Any

from mindxtrain_assets.data.conversation import (
    TEXT,
    Conversation,
    all_messages,
    is_text,
)
from mindxtrain_assets.data.reading.fields import as_options, suggest_fields
from mindxtrain_assets.data.reading.forms.row_reader import QUESTIONS, RowReader
from mindxtrain_assets.data.reading.keys import (
    ANSWER,
    PROMPT,
    Unaccounted,
    is_picture,
    is_reasoning,
    key_names,
    looks_like,
)
from mindxtrain_assets.data.reading.messages import (
    is_turns,
)


def _is_lost(reader: RowReader, key: str, value: Any, conversation: Conversation) -> str | None:
    """What an unused key looks like, if training goes wrong without it."""
    kind, words = looks_like(key, value, is_text(conversation)), set(key.split("_"))
    is_of_a_side = "rejected" in reader.whole or "rejected" in conversation
    is_a_grade = (is_of_a_side and words & {"chosen", "rejected"}) or "language_score" in reader.whole  # FineWeb's
    if is_a_grade and words & {"score", "rating", "reward"}:
        return None
    if is_reasoning(key):
        return None if any("reasoning_content" in turn for turn in conversation["messages"]) else ANSWER
    if kind in (ANSWER, PROMPT) and not is_picture(key):
        said = [message["content"].strip() for message in all_messages(conversation)]
        texts = [turn.get("content") for turn in value if isinstance(turn, dict)] if is_turns(value) else [value]
        is_repeated = all(isinstance(text, str) and text.strip() in said for text in texts)
        is_in_the_prompt = kind == PROMPT and (
            (reader.is_of_turns and key in QUESTIONS) or any(str(value) in each for each in said)
        )
        is_settled = ("answer" if kind == ANSWER else "prompt") in reader.mapped or TEXT in reader.mapped
        return None if is_repeated or is_in_the_prompt or is_settled else kind
    return kind


def _stop(reader: RowReader, lost: dict[str, str], in_text: bool) -> Unaccounted:
    what = ", and ".join(f"{key_names([key]) or 'a key'} looks like {kind}" for key, kind in list(lost.items())[:8])
    guess = suggest_fields(reader.whole) if in_text and not reader.mapped else {}
    named = [*sorted(reader.account.ignored), *(key for key in lost if key_names([key]))]
    ignored = as_options({"ignore": f"[{', '.join(named)}]"}) if key_names(lost) else "it to data.fields.ignore"
    use = f"add {as_options(guess)}" if guess else "name it in data.fields, or write it as docs/data.md shows"
    return Unaccounted(f"{what}, but would not be used. To use it, {use}. To train without it, add {ignored}", guess)


def unused_keys(reader: RowReader, conversation: Conversation) -> list[str]:
    (account := reader.account).close(reader.row)
    lost = {key: kind for key, value in account.left.items() if (kind := _is_lost(reader, key, value, conversation))}
    if lost:
        raise _stop(reader, lost, is_text(conversation))
    return sorted(set(account.unused(is_text(conversation))))
