"""Holds what a chat template made of a conversation against the conversation, since templates drop parts in silence."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.data.conversation import IMAGE, Conversation, Message

OPEN, CLOSE = "<think>", "</think>"


def with_reasoning_apart(message: Message) -> tuple[str, str]:
    """An answer's reasoning and its text, whether the reasoning has a key of its own or stands before a closing tag."""
    before, tag, after = message["content"].partition(CLOSE)
    if "reasoning_content" in message or not tag:
        return message.get("reasoning_content", ""), message["content"]
    return before.strip().removeprefix(OPEN).strip(), after.lstrip()


def for_template(message: Message) -> Message:
    """Templates look for the reasoning under either name."""
    shown = {key: value for key, value in message.items() if key != "weight"}
    return shown | {"thinking": shown["reasoning_content"]} if "reasoning_content" in shown else shown


def squeezed(text: str) -> str:
    """Templates and tokenizers may trim or normalize, and so this is what is compared."""
    return "".join(unicodedata.normalize("NFKC", text).split())


def _holds(rendered: str, text: str) -> bool:
    if text.strip() in rendered:
        return True
    spellings = (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1])
    return any(squeezed(spelling) in squeezed(rendered) for spelling in spellings)


def _leaves(value: Any) -> Iterator[str]:
    """Keys, strings and whole numbers, which every dialect of a tool call spells alike."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (str(key), *_leaves(inner))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner)
    elif type(value) in (str, int):
        yield str(value)


def _missing_call(message: Message, rendered: str) -> str | None:
    calls = [call["function"] for call in message.get("tool_calls", ())]
    for number, call in enumerate(calls, 1):
        times = sum(earlier["name"] == call["name"] for earlier in calls[:number])
        if rendered.count(call["name"]) < times or not all(_holds(rendered, x) for x in _leaves(call["arguments"])):
            return f"tool call {number}"
    return None


def missing_from_answer(message: Message, answer: str) -> str | None:
    reasoning, text = with_reasoning_apart(message)
    if not _holds(answer, reasoning):
        return "the reasoning"
    return _missing_call(message, answer) if _holds(answer, text) else "the text"


def missing_from_prompt(asked: Conversation, prompt: str) -> str | None:
    """Earlier reasoning is left out by design, also at serving time, and some templates count a call's text as that."""
    for tool in (each.get("function", each) for each in asked.get("tools", ())):
        schema = tool.get("parameters")
        names = [tool.get("name", ""), *(schema.get("properties") or () if isinstance(schema, dict) else ())]
        if not all(_holds(prompt, str(name)) for name in names):
            return "the tools"
    for number, message in enumerate(asked["messages"], 1):
        text = message["content"]
        if message["role"] == "assistant":
            text = "" if "tool_calls" in message else with_reasoning_apart(message)[1]
        if not all(_holds(prompt, piece) for piece in text.split(IMAGE)):
            return f"message {number} ({message['role']})"
        if call := _missing_call(message, prompt):
            return f"{call} of message {number}"
    return None


def hint(part: str, message: Message) -> str:
    if "tool" in part:
        return "; it cannot render tools or calls like these"
    has_a_key = "reasoning" in part and "reasoning_content" in message
    return "; to train without it, list its key in data.fields.ignore" if has_a_key else ""


def answer_in(whole: str, prompt: str, message: Message) -> str:
    """What follows the prompt. Some templates end the prompt otherwise than they begin a finished answer.

    Where the prompt opens the reasoning, the answer must close it, even if the template strips reasoning.
    """
    reasoning, text = (part.strip() for part in with_reasoning_apart(message))
    is_open, start = prompt.rstrip().endswith(OPEN), common_length(prompt, whole)
    if start < len(prompt):
        if tag := re.search(r"<[^<>\s]{0,40}$", whole[max(0, start - 41) : start]):  # They part within a tag.
            start -= len(tag.group())
        said = text if is_open else message["content"].strip()
        last = whole.rfind(said) if said and prompt[start:].strip() not in (OPEN, "") else -1
        start = last if last >= 0 and last + len(said) > start else start
    answer = whole[start:]
    return f"{reasoning}\n{CLOSE}\n\n{answer.lstrip()}" if is_open and CLOSE not in answer else answer
