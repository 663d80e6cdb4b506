"""Modelfiles for ollama and bankml."""

import math
import re
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.model.encoding.tokenizers import template_in
from mindxtrain_assets.model.encoding.tool_template import has_prelude

Value = int | float | str
AS_EVALUATED: dict[str, Value] = {"temperature": 0, "repeat_penalty": 1.0}
"""Greedy. ollama's own penalty would bend answers that repeat keys, as JSON does."""

# In the order of writing: each parameter's type, least and most.
CATALOGUE: dict[str, tuple[type, float, float]] = {
    "num_ctx": (int, 1, math.inf),
    "num_predict": (int, -2, math.inf),
    "num_keep": (int, -1, math.inf),
    "seed": (int, -1, math.inf),
    "temperature": (float, 0, math.inf),
    "top_k": (int, 0, math.inf),
    "top_p": (float, 0, 1),
    "min_p": (float, 0, 1),
    "typical_p": (float, 0, 1),
    "repeat_last_n": (int, -1, math.inf),
    "repeat_penalty": (float, 0, math.inf),
    "presence_penalty": (float, -2, 2),
    "frequency_penalty": (float, -2, 2),
    "mirostat": (int, 0, 2),
    "mirostat_tau": (float, 0, math.inf),
    "mirostat_eta": (float, 0, math.inf),
    "num_gpu": (int, -1, math.inf),
    "num_thread": (int, 0, math.inf),
    "num_batch": (int, 1, math.inf),
    "draft_num_predict": (int, 0, math.inf),
}


def _block(text: str) -> str:
    """The format has no escapes: three quotes would end the text, and ollama drops what it cannot print."""
    shown = "".join(c if c.isprintable() or c in "\n\r\t" else c.encode("unicode_escape").decode() for c in text)
    return '"""' + re.sub('"{3,}', lambda run: '\\"' * len(run[0]), shown) + '"""'


def _word(text: str, is_quoted: bool = False) -> str:
    if '"' in text or not text.isprintable():
        return _block(text)
    return f'"{text}"' if is_quoted or not text or " " in text else text


def _checked(name: str, value: Value) -> Value:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot name a parameter.{suggest(name, CATALOGUE)}")
    if name not in CATALOGUE:
        return value
    kind, least, most = CATALOGUE[name]
    if isinstance(value, str) or not least <= value <= most or (kind is int and value != int(value)):
        ends = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a {'whole ' if kind is int else ''}number {ends}, not {value!r}.")
    return int(value) if kind is int else float(value)


class Turn(Frozen):
    role: Literal["system", "user", "assistant"]
    content: str


class Modelfile(Frozen):
    from_model: str = Field(min_length=1)
    requires: str = ""
    parameters: dict[str, Value] = Field(default_factory=dict)
    stop: tuple[str, ...] = ()
    system: str = ""
    template: str = ""
    adapter: str = ""
    license: str = ""
    messages: tuple[Turn, ...] = ()

    @field_validator("parameters")
    @classmethod
    def _in_range(cls, parameters: dict[str, Value]) -> dict[str, Value]:
        return {name: _checked(name, value) for name, value in parameters.items()}

    def render(self) -> str:
        names = [*(name for name in CATALOGUE if name in self.parameters), *sorted(self.parameters.keys() - CATALOGUE)]
        lines = [f"FROM {_word(self.from_model)}", *([f"REQUIRES {_word(self.requires)}"] if self.requires else [])]
        lines += [f"PARAMETER {name} {_word(str(self.parameters[name]))}" for name in names]
        lines += [f"PARAMETER stop {_word(stop, is_quoted=True)}" for stop in self.stop]
        for name, write in (("system", _block), ("template", _block), ("adapter", _word), ("license", _block)):
            lines += [f"{name.upper()} {write(text)}"] if (text := getattr(self, name)) else []
        for turn in self.messages:
            text = turn.content
            is_plain = text and text.isprintable() and text == text.strip() and not text.startswith('"')
            lines.append(f"MESSAGE {turn.role} {text if is_plain else _block(text)}")
        return "\n".join(lines) + "\n"


def has_learned_tools(run: Path) -> bool:
    """Whether its rows offer or call tools, whose JSON ollama spells otherwise than training did."""
    path = run / "corpus" / "train.jsonl"
    rows = read_jsonl(path) if path.is_file() else ()
    return has_prelude(template_in(run / "checkpoint")) or any(
        row.get("tools") or any(turn.get("tool_calls") for turn in row.get("messages") or ()) for row in rows
    )


_MARK = "\ue000"
# The shortest conversation that ends in each role. The empty role is the start.
_LEADING_TO = {
    "": (),
    "system": ("system",),
    "user": ("user",),
    "assistant": ("user", "assistant"),
    "tool": ("user", "assistant", "tool"),
}


def _rendered(tokenizer: Any, turns: list[dict[str, Any]]) -> str:
    """Empty where the chat template refuses the turns."""
    from jinja2 import TemplateError

    with suppress(TemplateError, ValueError, TypeError):
        text = str(tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False))
        adds_bos = tokenizer.bos_token and tokenizer("")["input_ids"][:1] == [tokenizer.bos_token_id]
        return text.removeprefix(tokenizer.bos_token) if adds_bos else text  # ollama adds it.
    return ""


def _text_after(tokenizer: Any, last: str, *following: str) -> str | None:
    """What the chat template writes after a turn's content. None where it refuses or drops one of the turns."""
    roles = (*_LEADING_TO[last], *following)
    pieces = _rendered(tokenizer, [{"role": role, "content": _MARK} for role in roles]).split(_MARK)
    return pieces[len(_LEADING_TO[last])].replace("{{", '{{ "{{" }}') if len(pieces) == len(roles) + 1 else None


def _fail(what: str) -> str:
    """Go's templates cannot raise. An index out of range fails the request, and the message quotes the text."""
    return f'{{{{ index "ollama cannot render {what} as this model was trained; serve it with --to local" 999 }}}}'


def go_template(tokenizer: Any) -> str:
    """The chat template in ollama's language, which cannot run Jinja: the text between each two turns, by their roles.

    A request that it cannot render as training did fails.
    """
    between: dict[tuple[str, str], str | None] = {}
    for last, role in product(_LEADING_TO, filter(None, _LEADING_TO)):
        between[last, role] = _text_after(tokenizer, last, role, *(["user"] if role in ("system", "assistant") else []))
    if between["", "system"] is None:  # The model has no system turn.
        between["", "system"], between["system", "user"] = between["", "user"], "\n\n"
    joins = "".join(
        f'{{{{ else if and (eq $last "{last}") (eq .Role "{role}") }}}}{text}'
        for (last, role), text in between.items()
        if text is not None
    )
    asked: dict[str, Any] = {"role": "user", "content": "a"}
    call = {"type": "function", "function": {"name": _MARK, "arguments": {}}}
    shows_calls = _MARK in _rendered(
        tokenizer, [asked, {"role": "assistant", "content": "", "tool_calls": [call]}, asked]
    )
    ends = "".join(
        f'{{{{ if eq $last "{last}" }}}}{_text_after(tokenizer, last) or ""}{{{{ end }}}}'
        for last in ("system", "user", "tool")
    )
    return (
        f'{{{{ $last := "" }}}}{{{{ range .Messages }}}}{{{{ if {".ToolCalls" if shows_calls else "false"} }}}}'
        f"{_fail('tool calls')}{joins}{{{{ else }}}}{_fail('these turns')}{{{{ end }}}}"
        f"{{{{ .Content }}}}{{{{ $last = .Role }}}}{{{{ end }}}}{ends}"
    )
