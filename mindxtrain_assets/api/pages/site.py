"""What a page is given, and how it is rendered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import Response

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.pipeline.display import PAGES
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation
from mindxtrain_assets.pipeline.ui_words import in_ui_words
from mindxtrain_assets.provenance.signing.keys import signs_for
from mindxtrain_assets.registry.audit.report import as_text

TABS = ("overview", "sources", "rows", "training", "answers", "report")
"""The pages of a generation."""
PAGE_LINES = 200
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # A purge cannot reach a browser's cache.
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, finalize=as_text
)
_TEMPLATES.filters |= {"figure": figure, "in_ui_words": in_ui_words}


@dataclass(frozen=True)
class Visit:
    home: Path
    model: str = ""
    """Empty for the home's own."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The parts of the address."""
    form: Mapping[str, list[str]] = field(default_factory=dict)
    """Text that may be personal comes by POST, so that no history or proxy keeps it."""
    body: bytes = b""

    @property
    def base(self) -> str:
        return f"{PAGES}/models/{quote(self.model)}" if self.model else PAGES

    @property
    def run(self) -> RunFolder:
        return find_generation(self.home, self.names["generation"])

    def get(self, name: str) -> str:
        return next(iter(self.form.get(name, ())), "").strip()

    def paged(self, lines: list[Any]) -> dict[str, Any]:
        """For the macro `pager`."""
        start = int(asked) if (asked := self.get("from")).isdecimal() and len(asked) < 10 else 0
        return {"lines": lines[start : start + PAGE_LINES], "start": start, "total": len(lines), "step": PAGE_LINES}

    def require_key(self) -> None:
        if not signs_for(self.home):
            raise InputError(
                "This must be signed, and this server has no private key for the home. Ask the operator, who can "
                "also forget rows by their ids with Dagster's forget job."
            )

    def render(self, name: str, values: Mapping[str, Any], status: int = 200) -> Response:
        around = {
            "root": PAGES,
            "base": self.base,
            "page": name,
            "tabs": TABS,
            "generation": self.names.get("generation"),
        }
        return Response(
            _TEMPLATES.get_template(f"{name}.html").render(around | dict(values)), status, HEADERS, "text/html"
        )


def download(name: str, data: str | bytes, is_shown: bool = False) -> Response:
    disposition = f"{'inline' if is_shown else 'attachment'}; filename*=UTF-8''{quote(name)}"
    return Response(data, 200, HEADERS | {"Content-Disposition": disposition}, "text/plain; charset=utf-8")
