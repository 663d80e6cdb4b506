"""The `serve`, `publish` and `receipt` sections. Their addresses are 1.x defaults; a run contacts none."""

from typing import Literal, get_args

from pydantic import Field

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.types import Count, PathText, Public, Text


class Serve(Frozen):
    backend: Literal["vllm-rocm", "sglang"] = "vllm-rocm"
    reasoning_parser: Literal["deepseek_r1", "qwen3", "none"] = "qwen3"
    tool_call_parser: Literal["hermes", "qwen3_coder", "none"] = "hermes"
    tensor_parallel: Count = 1
    max_model_len: int = Field(8192, ge=512)
    port: int = Field(8000, ge=1024, le=65535)


class HubRepo(Frozen):
    repo: Text
    private: bool = False


class Lighthouse(Frozen):
    api_key_env: Public = "LIGHTHOUSE_API_KEY"


class MindX(Frozen):
    api_url: Public = "https://mindx.pythai.net/v1/agents"
    register_as_capability: bool = True


class AgenticPlace(Frozen):
    api_url: Public = "https://agenticplace.pythai.net/v1/listings"
    chain_map_url: Public = "https://agenticplace.pythai.net/allchain.html"


class Bankon(Frozen):
    ens_parent: str = "bankon.eth"
    subname: str = ""


class X402(Frozen):
    network: Literal["algorand", "base", "base-sepolia"] = "algorand"
    receiver_via: Literal["parsec_wallet", "coinbase_facilitator"] = "parsec_wallet"
    asset: str = "USDC"
    price_per_1k_tokens: float = Field(0.0002, ge=0)


class Billing(Frozen):
    x402: X402 = X402()


class Publish(Frozen):
    enabled: bool = True
    hf: HubRepo | None = None
    lighthouse: Lighthouse = Lighthouse()
    mindx: MindX = MindX()
    agenticplace: AgenticPlace = AgenticPlace()
    bankon: Bankon = Bankon()
    billing: Billing = Billing()


ReceiptItem = Literal[
    "rocm_version",
    "gfx_arch",
    "container_digest",
    "all_git_shas",
    "yaml_hash",
    "dataset_cids",
    "eval_report",
    "energy_kwh",
]


class Receipt(Frozen):
    output: PathText = "out/receipt.json"
    include: tuple[ReceiptItem, ...] = get_args(ReceiptItem)
