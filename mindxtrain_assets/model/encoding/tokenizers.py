"""Which tokenizer, chat template and end tokens a base model or a checkpoint comes with."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.files import read_json

# Transformers hands a template only plain data, so this takes the place of its function.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}"
    "{% for code, part in date_parts.items() %}{% set day.text = day.text | replace(code, part) %}{% endfor %}"
    "{{ day.text }}{% endmacro %}\n"
)
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken")


def _settings(path: Path) -> dict[str, Any]:
    try:
        return dict(read_json(path)) if path.is_file() else {}
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a JSON object. Restore the file.") from None


def load_tokenizer(folder: Path, trust_remote_code: bool) -> Any:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"model.name: cannot load the tokenizer in {folder}: {first_line(error)}") from None


def has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def template_in(folder: Path) -> Any:
    """A text, several by name, or None."""
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8")
    found = _settings(folder / "tokenizer_config.json").get("chat_template")
    return {each["name"]: each["template"] for each in found} if isinstance(found, list) else found


def prints_the_date(folder: Path) -> bool:
    return "strftime_now" in str(template_in(folder))


def on_day(template: str, date: str) -> dict[str, Any]:
    """Options of `apply_chat_template` that stop a template's clock at the start of a day."""
    if "strftime_now" not in template:
        return {}
    day = datetime.fromisoformat(date)
    parts = {code: day.strftime(code) for code in re.findall("%-?[A-Za-z]", template)}
    return {"chat_template": _STOPPED_CLOCK + template, "date_parts": parts}


def declared_ends(folder: Path) -> set[int]:
    """The tokens at which Transformers stops the model in this folder."""
    ends = _settings(folder / "generation_config.json").get("eos_token_id")
    if ends is None:
        config = _settings(folder / "config.json")
        ends = config.get("eos_token_id", (config.get("text_config") or {}).get("eos_token_id"))
    return {end for end in (ends if isinstance(ends, list) else [ends]) if isinstance(end, int)}
