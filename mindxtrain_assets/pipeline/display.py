"""What an asset shows in the UI. Whatever goes through here is shown as text and never as markup."""

import base64
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mindxtrain_assets.core.chart import line_svg
from mindxtrain_assets.core.secrets import redact

Metadata = dict[str, Any]
"""A value is a number, a string, a path, a dict, Markdown or a Page."""
SHOWN_ROWS = 50
PAGES = "/mindxtrain"
"""The path under which `ui` serves our pages."""
_QUOTING = re.compile(r"^(  .+?:\d+): .+$|(These keys are not used)\b.+", re.MULTILINE)
_WHERE_TO_LOOK = "The details may quote rows. The generation's rows page has them, as does `mindxtrain dataset check`."
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_INSIDE_AN_ADDRESS = re.compile(r"(?=://)|(?<=www)(?=\.)|(?<=@)", re.IGNORECASE)


@dataclass(frozen=True)
class Markdown:
    text: str


@dataclass(frozen=True)
class Page:
    """A link to one of our pages about the generation. Row text is shown there, where a purge reaches it."""

    name: str


def without_row_text(message: str) -> str:
    """A message as Dagster may store it: without secrets, and with the places of bad rows but not the reasons.

    A reason may quote a row's keys or roles. It is known by its form, an indented line of `file:line: reason`.
    """
    kept, count = _QUOTING.subn(r"\1\2", redact(message))
    return f"{kept}\n{_WHERE_TO_LOOK}" if count else kept


def code(text: str, most: int = 1500) -> Markdown:
    text = without_row_text(text)
    text = text if len(text) <= most else f"{text[:most]}…"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return Markdown(f"{fence}text\n{text}\n{fence}")


def _cell(value: object) -> str:
    text = " ".join(redact(str(value)).split())[:300]
    # Escaping does not stop an address from becoming a link; an invisible word joiner in it does.
    return _PUNCTUATION.sub(r"\\\g<0>", _INSIDE_AN_ADDRESS.sub("\u2060", text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markdown:
    lines = [list(map(_cell, header)), ["---"] * len(header), *(list(map(_cell, row)) for row in rows)]
    return Markdown("\n".join(f"| {' | '.join(line)} |" for line in lines))


def line_chart(points: Sequence[tuple[float, float]], label: str) -> Markdown:
    """An inline image, since Dagster plots metadata across materializations and not within one."""
    svg = base64.b64encode(line_svg(points).encode()).decode()
    return Markdown(f"![{label}](data:image/svg+xml;base64,{svg})")
