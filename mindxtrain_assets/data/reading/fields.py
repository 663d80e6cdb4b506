"""`data.fields`: finds the parts of a conversation in any columns or nested keys, and suggests where they are."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from mindxtrain_assets.data.conversation import BadRow
from mindxtrain_assets.data.reading.keys import (
    ANSWER,
    LABEL,
    PROMPT,
    Account,
    is_harmless,
    key_names,
    key_of,
    looks_like,
)
from mindxtrain_assets.data.reading.limits import check_depth
from mindxtrain_assets.data.reading.messages import is_turns
from mindxtrain_assets.recipe.data import Fields

Row = dict[str, Any]
_QUESTIONS = ("text", "question", "prompt", "instruction", "query")
_GOES_WITH_MESSAGES = ("tools", "functions", "system")


def parsed(value: Any) -> Any:
    """The object or list that a JSON string holds. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError, RecursionError):
            value = json.loads(value)
            check_depth(value)
    return value


def _spread(row: Row, path: str, account: Account) -> None:
    """Opens each object or list on the way to `path`, so that all their keys are in `row`, under dotted names."""
    steps = path.split(".")
    for depth in range(1, len(steps)):
        if path not in row and isinstance(box := parsed(row.get(name := ".".join(steps[:depth]))), dict | list):
            inner = account.open(box if isinstance(box, dict) else dict(enumerate(box)))
            del row[name]
            row.update({f"{name}.{key}": value for key, value in inner.items()})


def take_mapped(row: Row, fields: Fields, account: Account) -> dict[str, list[tuple[str, Any]]]:
    """Pops the values that `fields` names. Gives, for each of its keys that is set, each path with its value."""
    paths, keys = {part: list(map(key_of, named)) for part, named in fields.paths().items()}, key_names(row)
    for path in (path for named in paths.values() for path in named):
        _spread(row, path, account)
    found = {part: [(path, row.get(path)) for path in named] for part, named in paths.items()}
    for part, named in paths.items():
        if any(path in row for path in named):
            continue
        if part in ("system", "tools"):
            account.absent.append(f"data.fields.{part}")
        else:
            raise BadRow(f"has no {key_names(named)}, which data.fields.{part} names; its keys are {keys}")
    for path in (path for named in paths.values() for path in named):
        row.pop(path, None)
    for beside in (path.rpartition(".")[0] for path in paths.get("messages", ())):
        row.update({key: row.pop(name) for key in _GOES_WITH_MESSAGES if (name := f"{beside}.{key}") in row})
    return found


def _paths_of_turns(value: Any, path: str = "", depth: int = 4) -> Iterator[str]:
    if is_turns(value := parsed(value)):
        yield path
    elif isinstance(value, dict) and depth:
        for key, inner in value.items():
            yield from _paths_of_turns(inner, f"{path}.{key_of(str(key))}".lstrip("."), depth - 1)


def suggest_fields(row: Mapping[str, Any]) -> dict[str, str]:
    """A guess from one row, for the user to confirm. Empty if there is none."""
    with suppress(BadRow):
        if len(nested := [path for path in _paths_of_turns(dict(row)) if key_names([path])]) == 1:
            return {"messages": nested[0]}
    plain = [key for key, value in row.items() if isinstance(value, str | int | float) and key_names([key])]
    kinds = {key: looks_like(key, None, in_text=True) for key in plain}
    if len(keys := [key for key in plain if kinds[key] or not is_harmless(key, in_text=True)]) < 2:
        return {}
    prompt = max(keys, key=lambda key: (key in _QUESTIONS, kinds[key] == PROMPT, not kinds[key], -keys.index(key)))
    answers = [key for key in row if looks_like(key, None) == ANSWER and row[key] is not None]
    rest = answers or [key for key in keys if key != prompt and kinds[key] != PROMPT]
    if len(answers) > 1 or not rest or rest[0] not in keys:  # A wrong hint would train wrong answers.
        return {}
    return {"prompt": prompt, "answer": max(rest, key=lambda key: (kinds[key] == LABEL, isinstance(row[key], str)))}


def as_options(suggested: Mapping[str, str]) -> str:
    return " ".join(f"--set {shlex.quote(f'data.fields.{part}={path}')}" for part, path in suggested.items())
