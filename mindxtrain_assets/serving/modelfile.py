"""Modelfiles for ollama and bankml."""

import math
import re
from typing import Any, Literal

from pydantic import Field, field_validator

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import suggest

Value = int | float | str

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
        raise ValueError(f"{name} must be a {'whole ' * (kind is int)}number {ends}, not {value!r}.")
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
        lines = [f"FROM {_word(self.from_model)}", *[f"REQUIRES {_word(self.requires)}"] * bool(self.requires)]
        lines += [f"PARAMETER {name} {_word(str(self.parameters[name]))}" for name in names]
        lines += [f"PARAMETER stop {_word(stop, is_quoted=True)}" for stop in self.stop]
        for name, write in (("system", _block), ("template", _block), ("adapter", _word), ("license", _block)):
            lines += [f"{name.upper()} {write(text)}"] if (text := getattr(self, name)) else []
        for turn in self.messages:
            text = " ".join(turn.content.splitlines()).strip()
            lines.append(
                f"MESSAGE {turn.role} {text if text and text.isprintable() and text[0] != chr(34) else _block(text)}"
            )
        return "\n".join(lines) + "\n"


def go_template(tokenizer: Any) -> str:
    """The chat template in ollama's language, which cannot run Jinja. Its default system prompt is kept."""
    mark = "\ue000"

    def pieces(*roles: str) -> list[str]:
        turns = [{"role": role, "content": mark} for role in roles]
        text = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        if tokenizer.bos_token and tokenizer("")["input_ids"][:1] == [tokenizer.bos_token_id]:
            text = text.removeprefix(tokenizer.bos_token)  # ollama adds it.
        return [piece.replace("{{", '{{ "{{" }}') for piece in text.split(mark)]

    from jinja2 import TemplateError

    opening, after_user = pieces("user")
    after_answer = pieces("user", "assistant", "user")[2]
    try:
        before_system, after_system, _ = pieces("system", "user")
    except (TemplateError, ValueError):  # The model has no system turn.
        before_system, after_system = opening, "\n\n"
    return (
        f"{{{{ if .System }}}}{before_system}{{{{ .System }}}}{after_system}{{{{ else }}}}{opening}{{{{ end }}}}"
        f'{{{{ range .Messages }}}}{{{{ if eq .Role "user" }}}}{{{{ .Content }}}}{after_user}'
        f'{{{{ else if eq .Role "assistant" }}}}{{{{ .Content }}}}{after_answer}{{{{ end }}}}{{{{ end }}}}'
    )
