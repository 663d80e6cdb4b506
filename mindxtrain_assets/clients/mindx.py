"""Calls to mindX. It has no default address."""

import os

from mindxtrain_assets.clients.http import ServiceError, address_from, call, secret_from, send
from mindxtrain_assets.core.errors import InputError

ADDRESS, KEY = "MINDXTRAIN_API_BASE_URL", "MINDXTRAIN_MINDX_API_KEY"
DREAM_SECONDS = 300


def set_fallback(base_url: str | None, provider: str, model: str) -> str | None:
    """Gives the model that it replaces."""
    if not (base_url := base_url or os.environ.get(ADDRESS)):
        raise InputError(f"mindX has no address. Pass --mindx-base-url, or set {ADDRESS}.")
    url = f"{address_from('The address of mindX', base_url)}/v1/config/fallback-model"
    try:
        reply = call("PATCH", url, secret_from(KEY), json={"provider": provider, "model": model})
    except ServiceError as error:
        raise ServiceError(f"{error}. Set {KEY} to a key of mindX.") if error.status in (401, 403) else error from None
    if not (isinstance(reply, dict) and reply.get("success")):
        raise ServiceError("mindX did not confirm the change")
    return None if reply.get("previous") is None else str(reply["previous"])[:256]


def start_dream(base_url: str) -> str:
    """Has mindX run a dream cycle now, and gives the address that took the call. It is not repeated."""
    url = f"{address_from(ADDRESS, base_url)}/insight/dreams/run"
    send("POST", url, secret_from(KEY), DREAM_SECONDS)
    return url
