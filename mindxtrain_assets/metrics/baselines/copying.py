"""Finds the values that an answer copies from its prompt, and copies another prompt's in their place."""

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from mindxtrain_assets.metrics.answers import parse_object
from mindxtrain_assets.metrics.baselines.known import Known
from mindxtrain_assets.metrics.exchanges import answer_text, prompt_text
from mindxtrain_assets.metrics.samples import Reply

_NUMBER = r"-?\d+(?:\.\d+)?"
_LONGEST_VALUE = 80
# A value is known by what stands before it on its line: two words with their punctuation.
_BEFORE = re.compile(r"(?:[^\W\d]+[^\w\n]+){1,2}\Z")
_AFTER = re.compile(r"[^\w\n]*\w*")


def _alone(text: str) -> str:
    """A pattern for the text where it is no part of a longer word or number."""
    return rf"(?<![\w.]){re.escape(text)}(?!\.?\w)"


def _place(value: Any, prompt: str) -> re.Pattern[str] | None:
    """A pattern that finds what stands in another prompt where this one has the value."""
    if type(value) not in (int, float, str) or not 0 < len(text := str(value)) <= _LONGEST_VALUE:
        return None
    for found in reversed(list(re.finditer(_alone(text), prompt))):
        if before := _BEFORE.search(prompt[max(0, found.start() - _LONGEST_VALUE) : found.start()]):
            if not isinstance(value, str):
                return re.compile(rf"{re.escape(before.group())}({_NUMBER})")
            after = _AFTER.match(prompt, found.end())
            ending = re.escape(after.group()) if after and after.group() else "$"
            return re.compile(rf"{re.escape(before.group())}(.{{1,{_LONGEST_VALUE}}}?){ending}", re.MULTILINE)
    return None


class Copier:
    """One known answer, whose fields or arguments may come from its prompt."""

    def __init__(self, known: Known) -> None:
        self.known = known
        arguments = [call["arguments"] for call in known.calls if isinstance(call["arguments"], dict)]
        self.objects = arguments or list(filter(None, [parse_object(known.text)]))

    @cached_property
    def _places(self) -> dict[Any, re.Pattern[str]]:
        prompt = prompt_text(self.known.asked)
        values = (value for fields in self.objects for value in fields.values())
        return {value: place for value in values if (place := _place(value, prompt))}

    def _changes(self, prompt: str) -> dict[Any, Any]:
        changes = {}
        for old, place in self._places.items():
            with suppress(IndexError, ValueError):  # The prompt has no such place, or no JSON number there.
                new = place.findall(prompt)[-1]
                changes[old] = new if isinstance(old, str) else json.loads(new)
        return changes

    def distance(self, prompt: str) -> float:
        """How far the copied numbers lie from this prompt's, each between 0 and 1."""
        numbers = ((old, new) for old, new in self._changes(prompt).items() if not isinstance(old, str) and old != new)
        return sum(abs(new - old) / (abs(new) + abs(old)) for old, new in numbers)

    def reply_to(self, prompt: str) -> Reply:
        if not (changes := {old: new for old, new in self._changes(prompt).items() if old != new}):
            return self.known.reply

        def changed(value: Any) -> Any:
            if type(value) in (int, float, str) and value in changes:
                return changes[value]
            for old, new in changes.items() if isinstance(value, str) else ():
                value = re.sub(_alone(str(old)), str(new).replace("\\", "\\\\"), value)
            return value

        objects = [{key: changed(value) for key, value in fields.items()} for fields in self.objects]
        if len(objects) != len(self.known.calls):
            return Reply(text=json.dumps(objects[0], ensure_ascii=False), row_id=self.known.row_id)
        calls = [call | {"arguments": fields} for call, fields in zip(self.known.calls, objects, strict=True)]
        text = answer_text({"content": "", "tool_calls": [{"function": call} for call in calls]})
        return Reply(text=text, calls=calls, row_id=self.known.row_id)
