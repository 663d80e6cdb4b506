"""Markdown for the UI. Whatever goes through here is shown as text and never as markup."""

import base64
import re
from collections.abc import Iterable, Sequence

from dagster import MetadataValue

from mindxtrain_assets.core.secrets import redact

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_INSIDE_AN_ADDRESS = re.compile(r"(?=://)|(?<=www)(?=\.)|(?<=@)", re.IGNORECASE)


def code(text: str, most: int = 1500) -> str:
    text = redact(text)
    text = text if len(text) <= most else f"{text[:most]}…"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def _cell(value: object) -> str:
    text = " ".join(redact(str(value)).split())[:300]
    # Escaping does not stop an address from becoming a link; an invisible word joiner in it does.
    return _PUNCTUATION.sub(r"\\\g<0>", _INSIDE_AN_ADDRESS.sub("\u2060", text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> MetadataValue:
    lines = [list(map(_cell, header)), ["---"] * len(header), *(list(map(_cell, row)) for row in rows)]
    return MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def line_chart(points: Sequence[tuple[float, float]], label: str) -> MetadataValue:
    """An inline SVG from zero up, since Dagster plots metadata across materializations and not within one."""
    right, top = max(x for x, _ in points) or 1, max(y for _, y in points) or 1
    shown = points[:: max(1, len(points) // 400)]
    line = " ".join(f"{50 + 540 * x / right:.1f},{220 - 200 * y / top:.1f}" for x, y in [*shown, points[-1]])
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="610" height="250" font-family="sans-serif" font-size="12">'
        '<rect width="610" height="250" fill="white"/><path d="M50 15V220H595" fill="none" stroke="gray"/>'
        f'<polyline points="{line}" fill="none" stroke="#4f43dd" stroke-width="2" stroke-linecap="round"/>'
        f'<g text-anchor="end"><text x="44" y="24">{top:.3g}</text><text x="44" y="224">0</text>'
        f'<text x="595" y="238">step {right:g}</text><text x="595" y="24">last {points[-1][1]:.4f}</text></g></svg>'
    )
    return MetadataValue.md(f"![{label}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})")
