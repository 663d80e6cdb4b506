"""The chat backend: the model server that the API's chat, the reasoning pass and the classroom's judge ask."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.guard import SERVE_KEY
from mindxtrain_assets.clients.http import LOCAL_SERVERS, ServiceError, address_from, options_from, secret_from, send
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.release.serve import is_up
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.targets import target_named


@dataclass(frozen=True)
class Backend:
    name: str
    url: str
    key: str = field(default="", repr=False)
    model: str | None = None
    is_ready: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}


def _named(name: str) -> Backend:
    prefix = f"MINDXTRAIN_{name.removesuffix('_compat').upper()}"
    url = address_from(f"{prefix}_BASE_URL", os.environ.get(f"{prefix}_BASE_URL") or LOCAL_SERVERS.get(name, ""))
    return Backend(name, url, secret_from(f"{prefix}_API_KEY"), options=options_from(f"{prefix}_OPTIONS"))


def _from_the_ledger(served: dict[str, Any]) -> Backend:
    options = Options(**served["options"])
    key = target_named(options.to).key_in(options)
    return Backend(options.to, served["url"], key and secret_from(SERVE_KEY, key), served["model"])


def _probed(backend: Backend, unwanted: set[str | None]) -> Backend:
    with suppress(ServiceError, KeyError, TypeError):
        listed = send("GET", f"{backend.url}/models", backend.key, timeout=3, is_direct=True)["data"] or ()
        models = (name for each in listed if (name := str(each["id"])).removesuffix(":latest") not in unwanted)
        return replace(backend, model=backend.model or next(models, None), is_ready=True)
    return backend


class BackendFinder:
    """The one that is named; else the first that answers of those that mindxtrain serves, and of the usual three."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.chosen = os.environ.get("MINDXTRAIN_BACKEND") or os.environ.get("AUTOMINDX_BACKEND") or ""
        if self.chosen not in ("", "served", "openai_compat", *LOCAL_SERVERS):
            raise InputError("MINDXTRAIN_BACKEND: use served, ollama, vllm, bankml or openai_compat.")
        self.named = [_named(name) for name in ([self.chosen] if self.chosen else LOCAL_SERVERS) if name != "served"]

    def _served(self) -> list[Backend]:
        with suppress(MindxtrainError):
            # Another program may have taken the port of a server that has ended, and must not get its key.
            entries = [entry.details for entry in Registry(self.home).read().served.values() if is_up(entry)][::-1]
            return list(map(_from_the_ledger, entries))
        return []

    def find(self) -> Backend | None:
        """Where none answers, the first, which is not ready."""
        served = self._served()
        own = [each for each in served if self.chosen in ("", "served")]
        named = [replace(each, model=next((e.model for e in served if e.url == each.url), None)) for each in self.named]
        probed = (_probed(each, set()) for each in own + named)
        return next((each for each in probed if each.is_ready), next(iter(own + named), None))

    def find_impartial(self) -> Backend | None:
        """One with a model that this home does not serve, as no model may judge its own line."""
        ours = {each.model and each.model.removesuffix(":latest") for each in self._served()}
        return next((found for each in self.named if (found := _probed(each, ours)).model), None)
