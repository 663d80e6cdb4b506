"""A persona: built in, or read from a JSON file, with any skills added."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import Frozen, build
from mindxtrain_assets.core.text import decode, suggest
from mindxtrain_assets.recipe.types import Text

VARIABLE, DEFAULT = "MINDXTRAIN_PERSONA_PATH", "codephreak"
_NAME = ("name", "persona", "id", "title")
_PROMPT = ("system_prompt", "system", "description", "bio", "summary", "prompt")
_VOICE = ("voice_examples", "examples", "utterances", "samples", "voice")


class Exchange(Frozen):
    user: Text
    assistant: Text
    paraphrases: tuple[Text, ...] = ()


class Persona(Frozen):
    name: str
    system_prompt: str
    voice_examples: tuple[Text, ...] = ()
    exchanges: tuple[Exchange, ...] = ()


@cache
def built_in() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("built_in.yaml").read_bytes()))


def _first(given: dict[str, Any], keys: Sequence[str]) -> str:
    return next((text for key in keys if isinstance(given.get(key), str) and (text := given[key].strip())), "")


def _read(path: Path) -> Persona:
    try:
        given = json.loads(decode(path.read_bytes(), str(path)))
        json.dumps(given, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}. A persona file is one JSON object.") from None
    except (UnicodeEncodeError, RecursionError):
        raise InputError(f"{path} holds half a surrogate pair, or nests too deeply. Mend the file.") from None
    if not (isinstance(given, dict) and given.keys() & {*_NAME, *_PROMPT, *_VOICE, "exchanges"}):
        raise InputError(f'{path} is no persona. Write {{"name": …, "system_prompt": …, "voice_examples": […]}}.')
    name, voice = _first(given, _NAME) or "actor", []
    for value in filter(None, map(given.get, _VOICE)):
        voice += [each for each in (value if isinstance(value, list) else [value]) if each != ""]
    fields = {"name": name, "system_prompt": _first(given, _PROMPT) or f"You are {name}.", "voice_examples": voice}
    return build(Persona, fields | {"exchanges": given.get("exchanges") or ()}, f"{path} is not a valid persona")


def _choose(kind: str, name: str, hint: str = "") -> Any:
    known = built_in()[f"{kind}s"]
    if name not in known:
        raise InputError(f"{name}: no such {kind}.{suggest(name, known)} Choose from {', '.join(known)}{hint}.")
    return known[name]


def load_persona(source: str = "", skills: Sequence[str] = ()) -> Persona:
    """`source` is a built-in name or a file. Without one, the variable's file, or else the default."""
    source = source or os.environ.get(VARIABLE) or DEFAULT
    if source not in built_in()["personas"] and (path := Path(source).expanduser()).is_file():
        persona = _read(path)
    else:
        persona = Persona(name=source, **_choose("persona", source, ", or give a JSON file that exists"))
    return with_skills(persona, skills)


def with_skills(persona: Persona, skills: Sequence[str]) -> Persona:
    added = [_choose("skill", name) for name in dict.fromkeys(skills)]
    prompt = " ".join([persona.system_prompt, *(skill["sentence"] for skill in added)])
    exchanges = (*persona.exchanges, *(Exchange(**each) for skill in added for each in skill["exchanges"]))
    return persona.model_copy(update={"system_prompt": prompt, "exchanges": exchanges})
