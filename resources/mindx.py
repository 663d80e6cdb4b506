"""Calls to mindX. It has no default address."""

import os

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.release import MindX
from mindxtrain_assets.resources.http import ServiceError, address_from, call, secret_from

ADDRESS, KEY = "MINDXTRAIN_API_BASE_URL", "MINDXTRAIN_MINDX_API_KEY"


def provider_for(target: str) -> str:
    """mindX knows neither SGLang, bankml nor ours. Its vllm provider talks to any OpenAI-compatible server."""
    return "ollama" if target == "ollama" else "vllm"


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


def registry(settings: MindX) -> str | None:
    if not settings.register_as_capability:
        return None
    if settings.api_url != MindX().api_url:
        return address_from("publish.mindx.api_url", settings.api_url)
    return f"{address_from(ADDRESS, base)}/v1/agents" if (base := os.environ.get(ADDRESS)) else None


def register(url: str, run_id: str, hf_url: str, cid: str) -> None:
    call("POST", url, json={"run_id": run_id, "hf_url": hf_url, "cid": cid, "capability": "chat"})
