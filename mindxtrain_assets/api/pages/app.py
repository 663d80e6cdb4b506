"""The pages' addresses."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from mindxtrain_assets.api.body_limit import BodyLimit
from mindxtrain_assets.api.pages import console, erasure, generation, questions
from mindxtrain_assets.api.pages.samples import answers_page, rows_page
from mindxtrain_assets.api.pages.site import HEADERS, Visit
from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.errors import InputError, MindxtrainError, describe_os_error
from mindxtrain_assets.core.home import model_homes, using_home
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.display import PAGES
from mindxtrain_assets.provenance.signing.keys import reading_with, untrusted_keys_of
from mindxtrain_assets.release.server.protocol import json_response

MOST_BYTES = 1 << 20
_STATIC = {"style.css": "text/css", "console.js": "text/javascript"}


class _Page(NamedTuple):
    path: str
    show: Callable[[Visit], Response]
    method: str = "GET"
    signs: bool = False
    """Otherwise it may read with the keys that the home carries, as a webserver's pod has none of its own."""
    is_for_a_script: bool = False
    """Then its errors are JSON."""


_OF_ONE = "/generations/{generation}"
_PAGES = (
    _Page("/", questions.index),
    _Page("/search", questions.search_page, "POST"),
    _Page("/rows/{row}", questions.row_page),
    _Page("/rows/{row}/proof/{generation}", erasure.proof, signs=True),
    _Page("/compare", questions.compare),
    _Page("/console", console.page),
    *(
        _Page(f"/console/{call.__name__}", call, "POST", signs=True, is_for_a_script=True)
        for call in (console.answer, console.feedback, console.reasoning, console.modelfile)
    ),
    _Page("/ledger", questions.ledger),
    _Page("/forget", erasure.preview, "POST"),
    _Page("/forget/confirm", erasure.confirm, "POST", signs=True),
    _Page("/certificates/{request}", erasure.certificate, signs=True),
    _Page(f"{_OF_ONE}/overview", generation.overview),
    _Page(f"{_OF_ONE}/verify", generation.verify),
    _Page(f"{_OF_ONE}/sources", generation.sources),
    _Page(f"{_OF_ONE}/lines", generation.lines),
    _Page(f"{_OF_ONE}/training", generation.training),
    _Page(f"{_OF_ONE}/report", generation.report),
    _Page(f"{_OF_ONE}/why", questions.why, "POST"),
    _Page(f"{_OF_ONE}/files/{{name}}", generation.file),
    _Page(f"{_OF_ONE}/rows", lambda visit: visit.render("rows", rows_page(visit.run))),
    _Page(f"{_OF_ONE}/answers", lambda visit: visit.render("answers", answers_page(visit.run))),
)


def _homes(home: Path) -> dict[str, Path]:
    return {"": home} | model_homes(home)


def _answer(page: _Page | None, home: Path, names: dict[str, str], given: bytes) -> Response:
    model, is_for_a_script = names.get("model", ""), page and page.is_for_a_script
    form = {} if is_for_a_script else parse_qs(given.decode(errors="replace"))
    visit = Visit(own, model, names, form, given) if (own := _homes(home).get(model)) else Visit(home)
    try:
        if not (page and own):
            raise InputError("There is no such page.")
        with using_home(own), nullcontext() if page.signs else reading_with(list(untrusted_keys_of(own).values())):
            return page.show(visit)
    except MindxtrainError as error:
        message, status = str(error), 404 if isinstance(error, InputError) else 409
    except OSError as error:
        message, status = describe_os_error(error), 503
    if is_for_a_script:
        return json_response(error_body(status, redact(message)), status, HEADERS)
    return visit.render("error", {"message": message, "generation": None}, status)


def _route(home: Path, path: str, page: _Page | None) -> Route:
    async def endpoint(request: Request) -> Response:
        given = await request.body() if request.method == "POST" else request.scope["query_string"]
        return await run_in_threadpool(_answer, page, home, request.path_params, given)

    return Route(PAGES + path, endpoint, methods=[page.method] if page else ["GET", "POST"])


def _static(name: str) -> Route:
    data = (Path(__file__).with_name("templates") / name).read_bytes()
    return Route(f"{PAGES}/{name}", lambda _: Response(data, 200, HEADERS, _STATIC[name]))


def with_pages(other: ASGIApp, home: Path) -> ASGIApp:
    """Answers the pages' addresses, and passes every other request on."""
    routes: list[BaseRoute] = [*map(_static, _STATIC)]
    routes += [_route(home, model + page.path, page) for model in ("", "/models/{model}") for page in _PAGES]
    pages = BodyLimit(Router([*routes, _route(home, "", _PAGES[0]), _route(home, "/{rest:path}", None)]), MOST_BYTES)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Websockets and the server's start and stop are Dagster's.
        is_ours = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{PAGES}/")
        await (pages if is_ours else other)(scope, receive, send)

    return app
