"""A resource for each outside system: its address and its key.

The plain clients read their settings from the environment, as do Hugging Face's libraries and the servers that we
start. So for the length of a run, a resource puts each of its fields into the variable that the field stands for.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from dagster import ConfigurableResource, EnvVar, InitResourceContext
from pydantic import Field

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.executor import with_environment
from mindxtrain_assets.pipeline.hub import Hub


def _setting(variable: str, is_secret: bool = False) -> Any:
    extra: dict[str, Any] = {"variable": variable, "dagster__is_secret": is_secret}
    return Field(None, description=f"In place of {variable}. Empty is none.", json_schema_extra=extra)


class Service(ConfigurableResource):
    """An outside system. A field that is left out keeps the value of its variable."""

    @classmethod
    def variables(cls) -> dict[str, str]:
        extras: dict[str, Any] = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {name: extra["variable"] for name, extra in extras.items()}

    @classmethod
    def from_environment(cls) -> Self:
        """Only the variables that are set become an EnvVar, since Dagster fails a run for one that is not."""
        return cls(**{name: EnvVar(variable) for name, variable in cls.variables().items() if os.environ.get(variable)})

    def environment(self) -> dict[str, str]:
        return {
            variable: value for name, variable in self.variables().items() if (value := getattr(self, name)) is not None
        }

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Self]:
        # A sensor has no run, and shares its process with the ticks of other sensors.
        with with_environment(self.environment() if context.run else {}):
            yield self


class HubResource(Service):
    """The Hugging Face Hub: base models, datasets and releases."""

    token: str | None = _setting("HF_TOKEN", is_secret=True)

    def client(self) -> Hub:
        return Hub()


class WebhookResource(Service):
    """Is told of failures and promotions."""

    url: str | None = _setting("MINDXTRAIN_WEBHOOK_URL", is_secret=True)


class MindxResource(Service):
    """mindX, which takes a served model as its fallback."""

    url: str | None = _setting("MINDXTRAIN_API_BASE_URL")
    key: str | None = _setting("MINDXTRAIN_MINDX_API_KEY", is_secret=True)


class IpfsResource(Service):
    """The gateway that rows come from, and Lighthouse or the node that pins releases."""

    gateway_url: str | None = _setting("MINDXTRAIN_GATEWAY_URL")
    gateway_token: str | None = _setting("MINDXTRAIN_GATEWAY_TOKEN", is_secret=True)
    lighthouse_url: str | None = _setting("LIGHTHOUSE_BASE_URL")
    lighthouse_key: str | None = _setting("LIGHTHOUSE_API_KEY", is_secret=True)
    node_url: str | None = _setting("IPFS_API_URL")


class ChatResource(Service):
    """The OpenAI-compatible server whose models judge and review."""

    url: str | None = _setting("MINDXTRAIN_OPENAI_BASE_URL")
    key: str | None = _setting("MINDXTRAIN_OPENAI_API_KEY", is_secret=True)


class ServingResource(Service):
    """The servers that are given a model, and the key of those that we start."""

    ollama_host: str | None = _setting("OLLAMA_HOST")
    bankml_url: str | None = _setting("MINDXTRAIN_BANKML_BASE_URL")
    key: str | None = _setting("MINDXTRAIN_SERVE_KEY", is_secret=True)


SERVICES: dict[str, type[Service]] = {
    "hub": HubResource,
    "webhook": WebhookResource,
    "mindx": MindxResource,
    "ipfs": IpfsResource,
    "chat": ChatResource,
    "serving": ServingResource,
}


def services_with(given: Sequence[Service]) -> dict[str, Service]:
    """One of each kind: the one that is given, or else the environment's."""
    if unknown := [type(each).__name__ for each in given if not isinstance(each, tuple(SERVICES.values()))]:
        raise InputError(f"services: {unknown[0]} is none of {', '.join(kind.__name__ for kind in SERVICES.values())}.")
    return {
        name: next((each for each in given if isinstance(each, kind)), kind.from_environment())
        for name, kind in SERVICES.items()
    }
