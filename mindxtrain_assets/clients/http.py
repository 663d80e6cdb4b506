"""The one HTTP client, for services that the user named, with retries, and with errors that hold no secret."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import is_http_address, is_loopback, one_line

T = TypeVar("T")
ATTEMPTS, FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 4, 0.5, 300
PASSING = (408, 429, 500, 502, 503, 504)
LOCAL_SERVERS = {
    "ollama": "http://localhost:11434/v1",
    "vllm": "http://localhost:8000/v1",
    "bankml": "http://127.0.0.1:18093/v1",
}

# It would log each address, and that of a webhook is a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)


class ServiceError(StageError):
    """A service refused, or gave an answer that cannot be used."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Outage(ServiceError):
    """A failure that is worth another attempt, after the seconds that the service asked for."""

    def __init__(self, message: str, status: int | None = None, wait: float = 0) -> None:
        super().__init__(message, status)
        self.wait = wait


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds. The header holds those or a date."""
    text = headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return max(0.0, float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time())
    return 0.0


def refusal(message: str, status: int, headers: Mapping[str, str]) -> ServiceError:
    if status not in PASSING:
        return ServiceError(message, status)
    if (wait := retry_after(headers)) > LONGEST_WAIT_SECONDS:
        return ServiceError(f"{message.rstrip('.')}. Try again in {wait / 60:.0f} minutes, as it asks", status)
    return Outage(message, status, wait)


def retried(action: Callable[[], T], attempts: int = ATTEMPTS, longest_wait: float = LONGEST_WAIT_SECONDS) -> T:
    """Tries again after an Outage, with pauses that double, or as long as the service asks."""

    def wait(state: RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "wait", 0.0)
        return min(longest_wait, max(asked, wait_exponential(FIRST_WAIT_SECONDS)(state)))

    return Retrying(retry=retry_if_exception_type(Outage), wait=wait, stop=stop_after_attempt(attempts), reraise=True)(
        action
    )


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


def client_for(url: str, timeout: float = 30, is_direct: bool = False, **settings: Any) -> httpx2.Client:
    """No proxy stands before a server on loopback, or before one of ours that `is_direct`."""
    is_direct = is_direct or is_loopback(urlsplit(url).hostname or "")
    return httpx2.Client(timeout=timeout, trust_env=not is_direct, **settings)


@contextmanager
def reaching(url: str) -> Iterator[str]:
    """Gives the host, and turns the client's errors into an Outage. Their own messages may hold a key."""
    host = urlsplit(url).netloc.rpartition("@")[2]
    try:
        yield host
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise Outage(f"{host} failed with {type(error).__name__}") from None


def request(
    method: str, url: str, key: str = "", timeout: float = 30, is_direct: bool = False, **more: Any
) -> httpx2.Response:
    """One attempt, which follows no redirect. Any status but a success raises ServiceError."""
    headers = more.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    if (body := more.pop("json", None)) is not None:  # The client's own encoder fails on a lone surrogate.
        more["content"], headers["Content-Type"] = json.dumps(body), "application/json"
    with reaching(url) as host, client_for(url, timeout, is_direct) as client:
        reply = client.request(method, url, headers=headers, **more)
    if not reply.is_success:
        said = one_line(redact(reply.text[:20_000].replace(key, "[redacted]") if key else reply.text[:20_000]))
        message = f"{host} answered HTTP {reply.status_code}: {said or reply.reason_phrase}"
        raise refusal(message, reply.status_code, reply.headers)
    return reply


def send(method: str, url: str, key: str = "", timeout: float = 30, **more: Any) -> Any:
    """As `request`. Gives the reply's JSON, or None for an empty one."""
    reply = request(method, url, key, timeout, **more)
    try:
        return reply.json() if reply.content.strip() else None
    except ValueError:
        raise ServiceError(f"{reply.url.netloc.decode()} did not answer with JSON") from None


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
