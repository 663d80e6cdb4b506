"""Forgetting from the browser: first what it would take, then the deed, then proofs of it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from starlette.responses import Response

from mindxtrain_assets.api.pages.site import Visit, download
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.registry.audit.forget import request_of
from mindxtrain_assets.registry.audit.proving import certify, prove
from mindxtrain_assets.registry.audit.search import full_id
from mindxtrain_assets.registry.audit.selection import Selection, select
from mindxtrain_assets.registry.status import champion_names
from mindxtrain_assets.release.forgetting import forget

WAIT_SECONDS = 30
_SELECTORS = ("row", "text", "subject", "departed")


def _selection(visit: Visit) -> Selection:
    if not any(map(visit.get, _SELECTORS)):
        raise InputError("Nothing is named. Give a text or a subject on the page of generations.")
    texts, subjects = ([given] if (given := visit.get(name)) else [] for name in ("text", "subject"))
    return select(visit.home, visit.form.get("row", ()), texts, subjects, visit.get("departed") or None)


def _ask(visit: Visit, selection: Selection, has_changed: bool = False) -> Response:
    asked = [(name, value) for name in _SELECTORS for value in visit.form.get(name, ())]
    return visit.render("forget", {"selection": selection, "asked": asked, "has_changed": has_changed})


def preview(visit: Visit) -> Response:
    return _ask(visit, _selection(visit))


def confirm(visit: Visit) -> Response:
    """A purge waits for a generation that is being made. The page does not: the rest goes on behind it."""
    visit.require_key()
    if (selection := _selection(visit)).digest != visit.get("shown") or not selection.ids:
        return _ask(visit, selection, has_changed=True)
    purge, worker, log = bool(visit.get("purge")), ThreadPoolExecutor(1), logging.getLogger("mindxtrain").warning
    work = worker.submit(copy_context().run, forget, visit.home, selection.ids, purge, visit.get("reason"), log)
    worker.shutdown(wait=False)
    try:
        erased = work.result(WAIT_SECONDS)
    except TimeoutError:
        erased = None
    registry = Registry(visit.home).read()
    published = [e.generation for e in registry.entries if e.kind == "publish" and e.generation in selection.tainted]
    values = {"selection": selection, "erased": erased, "purge": purge, "champions": champion_names(registry)}
    return visit.render(
        "forgotten", values | {"published": published, "request": request_of(registry, set(selection.ids))}
    )


def proof(visit: Visit) -> Response:
    visit.require_key()
    made, envelope = prove(visit.run, full_id(visit.home, visit.names["row"]))
    return download(f"{made.generation}.{made.row_id[:8]}.proof.json", envelope)


def certificate(visit: Visit) -> Response:
    visit.require_key()
    return download(f"{visit.names['request']}.json", certify(visit.home, [visit.names["request"]])[1])
