"""Where a release is listed or tokenized. These are the publisher's word: no chain and no service is called."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.models import Frozen, build
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.release import AgenticPlace
from mindxtrain_assets.release.candidate import ReleaseCandidate


class Inft(Frozen):
    chain: Literal["base_sepolia", "base"]
    contract: str = Field(pattern=r"^0x[0-9a-fA-F]{40}$")
    token_id: int = Field(ge=0, lt=1 << 256)


class Asa(Frozen):
    network: Literal["mainnet", "testnet"]
    asset_id: int = Field(ge=1, lt=1 << 64)


class Given(Frozen):
    inft: Inft | None = None
    asa: Asa | None = None
    agenticplace: str | None = Field(None, pattern=r"^https?://[^\s@/]+(/\S*)?$")
    bankon: str | None = Field(None, pattern=r"^[\w-]+(\.[\w-]+)+$")


def _stated(candidate: ReleaseCandidate) -> dict[str, Any]:
    """By its recipe, and by a manifest of 1.x."""
    publish, on_chain = candidate.recipe.publish, candidate.manifest and candidate.manifest.on_chain
    listing, name = publish.agenticplace.api_url, publish.bankon
    return {
        "inft": on_chain and on_chain.inft.contract and on_chain.inft.model_dump(),
        "asa": on_chain and on_chain.asa.asset_id and on_chain.asa.model_dump(),
        "agenticplace": listing != AgenticPlace().api_url and redact(listing),
        "bankon": name.subname and f"{name.subname}.{name.ens_parent}",
    }


def pointers_of(candidate: ReleaseCandidate) -> dict[str, Any]:
    """A later entry of the ledger replaces the pointers that it names. Entries are bound to the weights' digest."""
    found = _stated(candidate)
    for entry in Registry(candidate.home).read().entries:
        if entry.kind == "pointers" and entry.details["weights"] == candidate.digest:
            found |= entry.details["pointers"]
    return {kind: pointer for kind, pointer in found.items() if pointer}


def record(candidate: ReleaseCandidate, given: Mapping[str, Any]) -> dict[str, Any]:
    checked = build(Given, given, "These pointers are wrong", 2).model_dump(exclude_none=True)
    if (listing := checked.get("agenticplace")) and redact(listing) != listing:
        raise InputError("--agenticplace: the address holds a secret. Give the public one.", 2)
    pointers = pointers_of(candidate) | checked
    Ledger(candidate.home).append(
        "pointers", generation=candidate.name, details=candidate.facts | {"pointers": pointers}
    )
    return pointers


def in_words(pointers: Mapping[str, Any]) -> list[list[str]]:
    forms = {
        "inft": ("INFT", "token {0[token_id]} of {0[contract]}, on {0[chain]}"),
        "asa": ("Algorand ASA", "asset {0[asset_id]}, on {0[network]}"),
        "agenticplace": ("AgenticPlace listing", "{0}"),
        "bankon": ("BANKON name", "{0}"),
    }
    return [[title, form.format(pointers[kind])] for kind, (title, form) in forms.items() if kind in pointers]
