"""The `serve`, `publish` and `receipt` sections. Their default addresses are those of 1.x, and are never called."""

from typing import Literal, get_args

from pydantic import Field

from mindxtrain_assets.recipe.types import Count, PathText, Public, Section, Text

ServeTarget = Literal["local", "vllm", "sglang", "llamacpp", "ollama", "bankml"]
TAG = r"^\w[\w.+-]{0,119}(:\w[\w.-]{0,79})?$"


class Serve(Section):
    backend: Literal["vllm-rocm", "sglang"] = "vllm-rocm"
    """No effect: `serve --to` chooses."""
    reasoning_parser: Literal["deepseek_r1", "qwen3", "none"] = "qwen3"
    """For vLLM and SGLang, where the tokenizer has `<think>`."""
    tool_call_parser: Literal["hermes", "qwen3_coder", "none"] = "hermes"
    """For vLLM and SGLang, where the chat template has tools."""
    tensor_parallel: Count = 1
    """GPUs, for vLLM and SGLang."""
    max_model_len: int = Field(8192, ge=512)
    """The longest request; at most the model's context."""
    port: int = Field(8000, ge=1024, le=65535)
    """For local, llama.cpp, vLLM and SGLang."""
    tag: str | None = Field(None, pattern=TAG)
    """The served model's name. Null is the generation's, which changes with each champion."""
    on_promotion: ServeTarget | None = None
    """Serves a generation there once it is promoted."""
    register_as_fallback: bool = False
    """Makes the served model mindX's fallback."""


class HubRepo(Section):
    repo: Text
    """OWNER/NAME."""
    private: bool = True
    """False is the same as `publish.public`."""


class Lighthouse(Section):
    api_key_env: Public = "LIGHTHOUSE_API_KEY"
    """The variable that holds the key. The default's goes only to Lighthouse, or to `LIGHTHOUSE_BASE_URL`."""
    url: Public | None = None
    """Any IPFS node's API. Null is `LIGHTHOUSE_BASE_URL`, or else Lighthouse if its key is set."""


class MindX(Section):
    api_url: Public = "https://mindx.pythai.net/v1/agents"
    """No effect: mindX has no such route."""
    register_as_capability: bool = True
    """No effect."""


class AgenticPlace(Section):
    api_url: Public = "https://agenticplace.pythai.net/v1/listings"
    """Any other address is recorded as the release's [listing](publishing.md#pointers)."""
    chain_map_url: Public = "https://agenticplace.pythai.net/allchain.html"
    """No effect."""


class Bankon(Section):
    ens_parent: str = "bankon.eth"
    """Follows `subname`."""
    subname: str = ""
    """With it, a release [records](publishing.md#pointers) its BANKON name."""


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
    """False overrides `on_promotion`."""
    on_promotion: bool = False
    """Publishes a generation once it is promoted."""
    public: bool = False
    """Lets anyone see it. Otherwise a public repository is refused, and nothing goes to IPFS."""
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
