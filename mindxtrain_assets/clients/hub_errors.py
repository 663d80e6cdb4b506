"""The Hub client's errors as ours."""

from mindxtrain_assets.clients.http import Outage, ServiceError, refusal
from mindxtrain_assets.core.errors import first_line
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line


def hub_error(error: Exception, token: str | None = None) -> ServiceError:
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
