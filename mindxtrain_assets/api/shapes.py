"""The bodies that the API takes and gives."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from mindxtrain_assets.graph.submissions import Status


class Error(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Problem(BaseModel):
    error: Error
    detail: str


class Invoice(BaseModel):
    """x402's PaymentRequired, and 1.x's `detail`."""

    x402Version: int
    error: str
    resource: dict[str, str]
    accepts: list[dict[str, Any]]
    detail: dict[str, Any]


def problems(*codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": Invoice if code == 402 else Problem} for code in codes}


class JobRequest(BaseModel):
    """Exactly one of recipe, config_yaml and config."""

    model_config = ConfigDict(extra="forbid")
    recipe: str | None = Field(None, description="A built-in name.")
    config_yaml: str | None = None
    config: dict[str, Any] | None = None
    out_dir: str | None = Field(None, description="A new folder directly in the home's runs/. It names the generation.")
    settlement_tx: str | None = Field(None, description="An Algorand transaction, where the x402 gate is on.")


class Job(BaseModel):
    job_id: str
    status: Status
    recipe: str
    out_dir: str
    created_at: datetime
    backend: str
    base_model: str
    manifest_path: str | None
    generation: str
    dagster_run_id: str


class Cancelled(BaseModel):
    job_id: str
    cancelled: bool


class Message(BaseModel):
    model_config = ConfigDict(extra="allow")
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None


class ChatRequest(BaseModel):
    """Other keys go to the backend as they are."""

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)
    model: str | None = None
    messages: list[Message] = Field(min_length=1)
    temperature: float | None = Field(None, ge=0, le=2, description="Left out, the backend's own.")
    max_tokens: int | None = Field(None, ge=1, description="512, unless max_completion_tokens is given.")
    stream: bool | None = False


class ChatReply(BaseModel):
    """OpenAI's keys, then the flat ones of 1.x. A count that the backend did not give is null."""

    model_config = ConfigDict(extra="allow")
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    content: str
    finish_reason: str | None
    prompt_tokens: int | None
    completion_tokens: int | None
    receipt: dict[str, Any] | None


class Health(BaseModel):
    status: Literal["ok"]
    version: str
    backend: str | None
    backend_ready: bool
    backend_model: str | None


class Readiness(BaseModel):
    backend: str | None
    reachable: bool


class Receipt(BaseModel):
    run_id: str
    base_model: str
    git_sha: str
    created_at: datetime | None
    hashes: dict[str, str]
    verified: bool
    checks: dict[str, bool | None]
    signed: bool
    problems: list[str]


class Scored(BaseModel):
    timestamp: str
    run_id: str
    model_id: str
    promoted: bool
    composite: float
    quality: float
    decode_throughput: float
    prefill_throughput: float
    memory: float
    energy: float
    mab_provisional: bool
    profile: str


class Judged(Scored):
    quality_bands: dict[str, float]
    notes: list[str]
    promotable: bool
    promotion_reasons: list[str]


class Promoted(BaseModel):
    run_id: str
    promoted: bool
    reasons: list[str]
