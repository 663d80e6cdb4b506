"""Calls to the Hub's client, with our retries and our errors."""

from collections.abc import Callable
from typing import TypeVar

from mindxtrain_assets.clients.http import ATTEMPTS, Outage, ServiceError, refusal, retried
from mindxtrain_assets.core.errors import MindxtrainError, first_line
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line

T = TypeVar("T")


def _as_ours(error: Exception, token: str | None) -> ServiceError:
    """With the Hub's own reason and Retry-After, which the client leaves to a later line or to the error's cause."""
    is_wrapped = isinstance(error, RuntimeError) or hasattr(error.__cause__, "server_message")
    cause = error.__cause__ if is_wrapped and error.__cause__ else error
    response = getattr(cause, "response", None)
    status, reason = getattr(response, "status_code", None), getattr(cause, "server_message", None)
    text = f"HTTP {status}: {reason}" if status and reason else first_line(error)
    message = f"The Hub: {one_line(redact(text.replace(token, '[redacted]') if token else text), 600)}"
    if response is None or not status:
        return (ServiceError if isinstance(cause, ValueError | FileNotFoundError) else Outage)(message)
    return refusal(message.rstrip("."), status, response.headers)


def ask_hub(
    action: Callable[[], T], token: str | None = None, attempts: int = ATTEMPTS, may_be_offline: bool = False
) -> T:
    """Where the machine `may_be_offline`, a Hub that cannot be reached at all is not tried again."""

    def once() -> T:
        try:
            return action()
        except MindxtrainError:
            raise
        except Exception as error:  # The client passes on its HTTP library's errors as well as its own.
            fault = _as_ours(error, token)
            raise ServiceError(str(fault)) if may_be_offline and not fault.status else fault from None

    return retried(once, attempts)
