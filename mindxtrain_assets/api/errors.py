"""Every refusal of the API has OpenAI's `error` object, and FastAPI's `detail` beside it."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from mindxtrain_assets.clients.guard.mindxtrain_guard import error_body
from mindxtrain_assets.core.errors import MindxtrainError, describe_os_error
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.release.server.protocol import Refusal, json_response


def refuse(status: int, text: str, param: str | None = None, headers: Mapping[str, str] | None = None) -> Response:
    return json_response(error_body(status, redact(text), param), status, headers)


def _allowed(request: Request) -> str:
    """Starlette would allow only the methods of the first route with that path."""
    paths = request.app.openapi()["paths"].items()
    allowed = [each for path, methods in paths if compile_path(path)[0].match(request.url.path) for each in methods]
    return ", ".join(sorted(allowed) or ["get"]).upper()


def _dotted(place: tuple[Any, ...]) -> str:
    return ".".join(map(str, place))


def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        headers = {"Allow": _allowed(request)} if error.status_code == 405 else error.headers
        return refuse(error.status_code, error.detail, headers=headers)
    if isinstance(error, Refusal):
        return error.response()
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:10]
        text = "\n".join(f"{_dotted(each['loc'])}: {each['msg']}" for each in faults)
        return refuse(422, text, None if faults[0]["type"] == "json_invalid" else _dotted(faults[0]["loc"][1:]) or None)
    if isinstance(error, MindxtrainError):
        return refuse({1: 422, 3: 503}.get(error.exit_code, 409), str(error))
    if isinstance(error, OSError):
        return refuse(503, describe_os_error(error))
    return refuse(422, "The request holds text that is not valid Unicode.")


def answer_errors(app: FastAPI) -> None:
    for kind in (HTTPException, Refusal, RequestValidationError, MindxtrainError, OSError, UnicodeError):
        app.add_exception_handler(kind, _answer)
