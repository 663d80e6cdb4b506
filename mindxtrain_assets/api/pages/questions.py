"""The pages that ask across generations: the list, search, a row's trace, comparing, the ledger, and why."""

from tempfile import NamedTemporaryFile
from typing import Any

from starlette.responses import Response

from mindxtrain_assets.api.commands import run_command
from mindxtrain_assets.api.pages.samples import turns_of
from mindxtrain_assets.api.pages.site import Visit
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.home import model_homes
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.registry.audit.diff import diff
from mindxtrain_assets.registry.audit.rows import stored_rows
from mindxtrain_assets.registry.audit.search import full_id, search
from mindxtrain_assets.registry.audit.trace import trace
from mindxtrain_assets.registry.status import champions_in_words, status


def index(visit: Visit) -> Response:
    facts, models = status(visit.home), list(model_homes(visit.home))
    return visit.render(
        "index", facts | {"in_words": champions_in_words(facts), "models": models, "model": visit.model}
    )


def search_page(visit: Visit) -> Response:
    return visit.render("search", {"text": visit.get("text"), "found": search(visit.home, visit.get("text"))})


def row_page(visit: Visit) -> Response:
    (row,) = trace(visit.home, [full_id(visit.home, visit.names["row"])])
    readers = [] if row["purged"] else [RunFolder(visit.home, name) for name in row["fates"]]
    text = next((text for run in readers for row_id, text in stored_rows(run) if row_id == row["row_id"]), None)
    finished = [each["name"] for each in status(visit.home)["generations"] if each["state"] != "unfinished"]
    return visit.render("row", {"row": row, "turns": turns_of(text) if text else [], "finished": finished})


def compare(visit: Visit) -> Response:
    found = diff(*(find_generation(visit.home, visit.get(side)) for side in "ab"))
    return visit.render("compare", found | {"glossary": explained(found["scores"])})


def ledger(visit: Visit) -> Response:
    entries = list(Ledger(visit.home).entries())[::-1]
    rows = Registry(visit.home).read().tombstones
    return visit.render("ledger", {"entries": visit.paged(entries), "rows": rows - subjects_among(rows)})


def _ranked(visit: Visit, messages: list[dict[str, str]]) -> Any:
    """In a process of its own, so that the webserver never holds a model."""
    (work := visit.home / "work").mkdir(exist_ok=True)
    with NamedTemporaryFile("w", encoding="utf-8", dir=work, prefix=".why-", suffix=".jsonl") as row:
        row.write(to_json_line({"messages": messages}))
        row.flush()
        try:
            return run_command(visit.home, "audit", "why", visit.run.name, "--row", row.name, "--json")
        except InputError as error:
            raise InputError(str(error).replace(row.name, "The exchange")) from None


def why(visit: Visit) -> Response:
    parts = (("system", visit.get("system")), ("user", visit.get("prompt")), ("assistant", visit.get("answer")))
    messages = [{"role": role, "content": text.replace("\r\n", "\n")} for role, text in parts if text]
    return visit.render("why", _ranked(visit, messages) | {"messages": messages})
