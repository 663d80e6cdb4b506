"""Calls to services that the user named, with retries, and with errors that hold no secret."""

import json
import os
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import is_http_address, is_loopback, one_line

T = TypeVar("T")
ATTEMPTS, FIRST_WAIT_SECONDS = 4, 0.5
PASSING = (408, 429, 500, 502, 503, 504)
LOCAL_SERVERS = {
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "bankml": "http://127.0.0.1:18093/v1",
}


class ServiceError(StageError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Outage(ServiceError):
    """Worth another attempt."""


def retried(action: Callable[[], T], attempts: int = ATTEMPTS) -> T:
    wait, stop = wait_exponential(FIRST_WAIT_SECONDS), stop_after_attempt(attempts)
    return Retrying(retry=retry_if_exception_type(Outage), wait=wait, stop=stop, reraise=True)(action)


def secret_from(variable: str, given: str | None = None) -> str:
    """Libraries quote a header that they cannot send, so none is given to them."""
    value = (given or os.environ.get(variable, "")).strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    return value


def address_from(name: str, value: str) -> str:
    if not is_http_address(value):
        raise InputError(f"{name} is not an address. Write http://HOST or https://HOST.")
    return value.rstrip("/")


def options_from(variable: str) -> dict[str, Any]:
    try:
        return dict(json.loads(os.environ.get(variable) or "{}"))
    except (ValueError, TypeError):
        raise InputError(f'{variable} is not a JSON object. Write {{"top_k": 40}}.') from None


def send(method: str, url: str, key: str = "", timeout: float = 30, **more: Any) -> Any:
    """One attempt. Gives the reply's JSON, or None for an empty one."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    headers = more.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(parts.hostname or "")
            reply = session.request(method, url, headers=headers, timeout=timeout, allow_redirects=False, **more)
    except (requests.RequestException, ValueError) as error:
        raise Outage(f"{host} failed with {type(error).__name__}") from None
    if not 200 <= reply.status_code < 300:
        said = one_line(redact(reply.text[:20_000].replace(key, "[redacted]") if key else reply.text[:20_000]))
        kind = Outage if reply.status_code in PASSING else ServiceError
        raise kind(f"{host} answered HTTP {reply.status_code}: {said or reply.reason}", reply.status_code)
    try:
        return reply.json() if reply.content.strip() else None
    except ValueError:
        raise ServiceError(f"{host} did not answer with JSON") from None


def call(method: str, url: str, key: str = "", **more: Any) -> Any:
    """For a request that is safe to repeat."""
    return retried(lambda: send(method, url, key, **more))


def chat(base_url: str, body: dict[str, Any], key: str = "", timeout: float = 300) -> tuple[str, dict[str, Any]]:
    """The text of an OpenAI-shaped answer, and the whole reply. A refusal is not tried again."""
    reply = retried(lambda: send("POST", f"{base_url}/chat/completions", key, timeout, json=body), attempts=2)
    try:
        text = reply["choices"][0]["message"].get("content") or ""
    except (KeyError, IndexError, TypeError, AttributeError):
        text = None
    if not isinstance(text, str):
        raise ServiceError("the reply is no chat completion")
    return text, reply
