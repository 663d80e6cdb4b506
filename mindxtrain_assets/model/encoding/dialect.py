"""How a model spells reasoning and tool calls, and the readers that take its answers apart."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol

from mindxtrain_assets.data.conversation import Conversation, Message
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.tool_template import has_prelude

Delta = dict[str, Any]
"""OpenAI's: one of `content`, `reasoning_content` and `tool_calls`."""
_NAME, _ARGUMENTS = "probe_function", {"probe_key": 1}
_MARKS = ("<tool_call>", "<think>", "<|tool_call>")


class Reader(Protocol):
    calls: int
    """How many calls it has found."""

    def read(self, text: str, is_last: bool) -> list[Delta]: ...


def _call(index: int, name: str, arguments: str) -> Delta:
    function = {"name": name, "arguments": arguments}
    call = {"index": index, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
    return {"tool_calls": [call]}


class PlainReader:
    calls = 0

    def read(self, text: str, is_last: bool) -> list[Delta]:
        return [{"content": text}] if text else []


class ForcedCallReader:
    """For an answer that a grammar holds to a name, `between`, and arguments."""

    def __init__(self, between: str) -> None:
        self.between, self.text, self.calls = between, "", 0

    def read(self, text: str, is_last: bool) -> list[Delta]:
        self.text += text
        name, found, arguments = self.text.partition(self.between)
        if not (is_last and found):
            return []
        self.calls = 1
        return [_call(0, name, arguments)]


class TemplateReader:
    """Transformers' parser. From a call that it cannot read on, the answer is plain content."""

    def __init__(self, template: dict[str, Any], prompt: str, tools: list[Any] | None) -> None:
        from transformers.utils.chat_parsing.response_parser import ResponseParser

        self.parser: Any = ResponseParser(template, prefix=prompt, tools=tools)
        self.calls, self.unsent, self.field = 0, "", ""

    def _delta(self, event: dict[str, Any]) -> Delta | None:
        field = {"thinking": "reasoning_content"}.get(event["field"], event["field"])
        if (event["type"], field) == ("region_close", "tool_calls"):
            name, arguments = (event["value"]["function"][key] for key in ("name", "arguments"))
            if not (isinstance(name, str) and isinstance(arguments, dict)):
                raise ValueError("It is no call.")
            self.calls, self.unsent = self.calls + 1, ""
            return _call(self.calls - 1, name, json.dumps(arguments, ensure_ascii=False))
        if event["type"] != "region_chunk" or event.get("dirty") or field not in ("content", "reasoning_content"):
            return None
        self.unsent = self.unsent.partition(event["text"])[2] if event["text"] else self.unsent
        text = event["text"] if field == self.field else event["text"].lstrip()
        self.field = field if text else self.field
        return {field: text} if text else None

    def read(self, text: str, is_last: bool) -> list[Delta]:
        self.unsent += text
        deltas: list[Delta] = []
        if self.parser:
            with suppress(ValueError, KeyError, TypeError):
                events = self.parser.feed(text)
                deltas.extend(filter(None, map(self._delta, events)))
                deltas.extend(filter(None, map(self._delta, self.parser.finalize()[1] if is_last else ())))
                return deltas
        self.parser, text, self.unsent = None, self.unsent, ""
        return [*deltas, {"content": text}] if text else deltas


def _calls_in_json(text: str) -> Iterator[dict[str, Any]]:
    """For a template that Transformers has no parser for, such as Llama 3's, whose calls are bare JSON objects."""
    for start in re.finditer(r'\{\s*"name"', text):
        with suppress(ValueError, RecursionError):
            call = json.JSONDecoder().raw_decode(text, start.start())[0]
            if isinstance(arguments := call.get("arguments", call.get("parameters")), dict):
                yield {"name": call["name"], "arguments": arguments}


@dataclass(frozen=True)
class CallSpelling:
    opening: list[int]
    """The tokens of an answer before the function's name."""
    between: str
    """The text from there to its arguments, which are JSON."""


class Dialect:
    def __init__(self, encoder: ChatEncoder, config: Any) -> None:
        self.encoder, self.template = encoder, self._response_template(encoder.tokenizer, config)
        marks = json.dumps(self.template).replace("\\", "")
        special = {
            index: token.content for index, token in encoder.tokenizer.added_tokens_decoder.items() if token.special
        }
        self.special = frozenset(special)
        self.marks = frozenset(index for index, text in special.items() if text in marks)
        """The special tokens that the template's reader must see."""

    @staticmethod
    def _response_template(tokenizer: Any, config: Any) -> dict[str, Any] | None:
        """The tokenizer's own, or the one that Transformers keeps for the architecture. Many borrow Qwen's tags."""
        chat_template = str(tokenizer.chat_template)
        if not (getattr(tokenizer, "response_template", None) or any(mark in chat_template for mark in _MARKS)):
            return None
        from transformers import Qwen2Config
        from transformers.cli.serving.utils import get_response_template

        qwens = get_response_template(SimpleNamespace(), Qwen2Config)
        if has_prelude(chat_template):
            return dict(qwens)
        has_qwens_tags = "<|im_start|>" in chat_template and (
            "<tool_call>" in chat_template or "<think>" in chat_template
        )
        return get_response_template(tokenizer, config) or (qwens if has_qwens_tags else None)

    @property
    def reads_calls(self) -> bool:
        return bool(self.template and "tool_calls" in self.template["fields"])

    def _prefix(self, prompt: list[int]) -> str:
        """The parser looks in it for the answer's start. The prelude has Qwen's calls, but may have other turns."""
        asked, anchor = self.encoder.spelled(prompt), (self.template or {}).get("start_anchor", "")
        return anchor if has_prelude(self.encoder.tokenizer.chat_template) and anchor not in asked else asked

    def reader(self, prompt: list[int], tools: list[Any] | None, may_call: bool) -> Reader:
        """Without tools, whatever looks like a call is content, unless the model has the prelude."""
        if not self.template:
            return PlainReader()
        reads_calls = tools or (may_call and has_prelude(self.encoder.tokenizer.chat_template))
        fields = {name: field for name, field in self.template["fields"].items() if reads_calls or name != "tool_calls"}
        return TemplateReader(self.template | {"fields": fields}, self._prefix(prompt), tools)

    def message(self, prompt: list[int], answer: list[int], tools: list[Any] | None) -> Message:
        """A whole answer, with its calls as a client of our server gets them. Their arguments are parsed."""
        unspelled = self.special - self.marks
        text = self.encoder.spelled(token for token in answer if token not in unspelled)
        if self.template and self.reads_calls:
            reader = TemplateReader(self.template, self._prefix(prompt), tools)
            deltas = reader.read(text, is_last=True)
            functions = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
            calls = [each | {"arguments": json.loads(each["arguments"])} for each in functions]
            text = "".join(delta.get("content", "") for delta in deltas).strip()
        elif calls := list(_calls_in_json(text)):
            text = ""
        return {"content": text, "tool_calls": [{"function": call} for call in calls]}

    @cached_property
    def call_spelling(self) -> CallSpelling | None:
        """Is read off a call as training encodes it. None where the arguments are not JSON."""
        call = {"id": "call00001", "type": "function", "function": {"name": _NAME, "arguments": _ARGUMENTS}}
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
        conversation: Conversation = {"messages": turns}  # type: ignore[typeddict-item]
        try:
            answer = list(self.encoder.encode_last("", conversation).answer)
        except Unencodable:
            return None
        before, _, rest = self.encoder.spelled(answer).partition(_NAME)
        between, found, _ = rest.partition(json.dumps(_ARGUMENTS))
        opening = self.encoder.tokenizer(before, add_special_tokens=False)["input_ids"]
        return CallSpelling(list(opening), between) if found and between else None
