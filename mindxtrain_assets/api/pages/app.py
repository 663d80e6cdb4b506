"""The pages' routes, and how a page is rendered."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from mindxtrain_assets.api.pages.samples import answers_page, rows_page
from mindxtrain_assets.core.errors import InputError, MindxtrainError, describe_os_error
from mindxtrain_assets.pipeline.display import PAGES
from mindxtrain_assets.pipeline.run_folder import find_generation, generations_in
from mindxtrain_assets.provenance.signing.keys import reading_with, untrusted_keys_of
from mindxtrain_assets.registry.audit.report import as_text

OF_A_GENERATION = {"rows": rows_page, "answers": answers_page}
"""Each gives the values for the template of its name."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # A purge cannot reach a browser's cache.
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, finalize=as_text
)


def _render(name: str, values: dict[str, Any], status: int = 200) -> Response:
    page = _TEMPLATES.get_template(f"{name}.html").render(values, root=PAGES, pages=OF_A_GENERATION)
    return Response(page, status, _HEADERS, "text/html")


def _route(path: str, page: Callable[..., Response]) -> Route:
    def endpoint(request: Request) -> Response:
        try:
            return page(**request.path_params)
        except MindxtrainError as error:
            return _render("error", {"message": error}, 404 if isinstance(error, InputError) else 409)
        except OSError as error:
            return _render("error", {"message": describe_os_error(error)}, 503)

    return Route(PAGES + path, endpoint)


def with_pages(other: ASGIApp, home: Path) -> ASGIApp:
    """Answers the pages' addresses, and passes every other request on."""

    def homes() -> dict[str, Path]:
        return {"": home} | {path.name: path for path in sorted(home.glob("models/*/"))}

    def index() -> Response:
        return _render("index", {"models": {name: generations_in(path)[::-1] for name, path in homes().items()}})

    def of_a_generation(generation: str, page: str, model: str = "") -> Response:
        if page not in OF_A_GENERATION or model not in homes():
            raise InputError("There is no such page.")
        run = find_generation(homes()[model], generation)
        # A webserver's pod has no key of its own to trust.
        with reading_with(list(untrusted_keys_of(run.home).values())):
            return _render(page, OF_A_GENERATION[page](run) | {"generation": run.name, "page": page})

    def style() -> Response:
        return Response((Path(__file__).with_name("templates") / "style.css").read_bytes(), media_type="text/css")

    of_models = (
        _route(f"{model}/generations/{{generation}}/{{page}}", of_a_generation) for model in ("", "/models/{model}")
    )
    pages = Router([_route("/", index), _route("/style.css", style), *of_models], default=other)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Websockets and the server's start and stop are Dagster's.
        await (pages if scope["type"] == "http" else other)(scope, receive, send)

    return app
