"""Tells the operator's webhook of failures, promotions and a full disk. Its address is a secret, and is never shown."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from mindxtrain_assets.clients.http import ServiceError, request, retried
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import is_http_address, timestamp

VARIABLE = "MINDXTRAIN_WEBHOOK_URL"
ATTEMPTS, TIMEOUT_SECONDS, LONGEST_WAIT_SECONDS = 3, 5, 10
DISCORD_CHARACTERS = 2000


def check_address(url: str) -> None:
    if not is_http_address(url):
        raise InputError(f"--webhook, or {VARIABLE}, is not an address. Write http://HOST/PATH or https://HOST/PATH.")


def _redacted(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def notify(
    event: str,
    generation: str | None,
    text: str,
    warn: Callable[[str], None],
    environment: Mapping[str, str] = os.environ,
    **more: Any,
) -> None:
    """Does nothing without an address. A webhook that is down never fails a run."""
    if not (url := environment.get(VARIABLE)):
        return
    facts = {"schema_version": "1", "event": event, "generation": generation, "at": timestamp(), "text": text}
    body = {key: _redacted(value) for key, value in (facts | more).items()}
    # Slack shows `text`. Discord shows `content`, and would ping whoever an error's text mentions.
    body |= {"content": body["text"][:DISCORD_CHARACTERS], "allowed_mentions": {"parse": []}}
    try:
        retried(lambda: request("POST", url, timeout=TIMEOUT_SECONDS, json=body), ATTEMPTS, LONGEST_WAIT_SECONDS)
    except ServiceError as error:  # Its message names the host, and may quote the path.
        fault = f"HTTP {error.status}" if error.status else str(error).rpartition(" ")[2]
        what = f"{event} of {generation}" if generation else f"{event} event"
        warn(f"The webhook did not take the {what}: {fault}. Check its address.")
