"""The `serve`, `publish` and `receipt` sections. Their addresses are 1.x defaults; a run contacts none."""

from typing import Literal, get_args

from pydantic import Field

from mindxtrain_assets.recipe.types import Count, PathText, Public, Section, Text


class Serve(Section):
    backend: Literal["vllm-rocm", "sglang"] = "vllm-rocm"
    """No effect."""
    reasoning_parser: Literal["deepseek_r1", "qwen3", "none"] = "qwen3"
    """No effect."""
    tool_call_parser: Literal["hermes", "qwen3_coder", "none"] = "hermes"
    """No effect."""
    tensor_parallel: Count = 1
    """No effect."""
    max_model_len: int = Field(8192, ge=512)
    """No effect."""
    port: int = Field(8000, ge=1024, le=65535)
    """No effect."""


class HubRepo(Section):
    repo: Text
    """No effect."""
    private: bool = False
    """No effect."""


class Lighthouse(Section):
    api_key_env: Public = "LIGHTHOUSE_API_KEY"
    """No effect."""


class MindX(Section):
    api_url: Public = "https://mindx.pythai.net/v1/agents"
    """No effect."""
    register_as_capability: bool = True
    """No effect."""


class AgenticPlace(Section):
    api_url: Public = "https://agenticplace.pythai.net/v1/listings"
    """No effect."""
    chain_map_url: Public = "https://agenticplace.pythai.net/allchain.html"
    """No effect."""


class Bankon(Section):
    ens_parent: str = "bankon.eth"
    """No effect."""
    subname: str = ""
    """No effect."""


class X402(Section):
    network: Literal["algorand", "base", "base-sepolia"] = "algorand"
    """No effect."""
    receiver_via: Literal["parsec_wallet", "coinbase_facilitator"] = "parsec_wallet"
    """No effect."""
    asset: str = "USDC"
    """No effect."""
    price_per_1k_tokens: float = Field(0.0002, ge=0)
    """No effect."""


class Billing(Section):
    x402: X402 = X402()


class Publish(Section):
    enabled: bool = True
    """No effect."""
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


class Receipt(Section):
    output: PathText = "out/receipt.json"
    """No effect: the receipt is the generation's manifest.json."""
    include: tuple[ReceiptItem, ...] = get_args(ReceiptItem)
    """No effect: the receipt is always whole."""
