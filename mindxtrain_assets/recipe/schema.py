"""The whole recipe. docs/recipe-reference.md is generated from it."""

from collections.abc import Mapping
from typing import Any, Literal

import yaml
from pydantic import Field, field_validator

from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.measure import Eval, Mei, Quantize
from mindxtrain_assets.recipe.release import Publish, Receipt, Serve
from mindxtrain_assets.recipe.retraining import Gate, Incremental, Watch
from mindxtrain_assets.recipe.train import Precision, Train
from mindxtrain_assets.recipe.types import CodeReferences, GenerationName, PathText, Public, Section, Text

ATTEMPT_DIFF = "MINDXTRAIN_ATTEMPT_DIFF"
"""Names a file, which a command takes as `meta.attempt_diff`."""


class Meta(Section):
    project: Text
    """The manifest's `owner`."""
    run_name: GenerationName
    """The generation: up to 100 letters, digits, `_`, `-`, `+` and single dots."""
    seed: int = Field(2048, ge=0)
    """Seeds sampling, row order and the adapter; never the hold-out."""
    license: str = "apache-2.0"
    """Stored with the recipe."""
    description: str = ""
    """Stored with the recipe."""
    attempt_diff: Public = ""
    """The edit that [a search](research.md) made. Its digest is the manifest's `attempt_diff`."""


class Hardware(Section):
    name: Literal["mi300x", "mi325x", "mi350x", "mi355x", "consumer_gpu", "local"] = "mi300x"
    """No effect: the hardware is detected."""
    gfx_arch: Literal["gfx900", "gfx90c", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1103"] = (
        "gfx942"
    )
    """No effect."""
    gpus: Literal[0, 1, 8] = 1
    """0 is the CPU. 1 is a CUDA or ROCm GPU, or the CPU where none is visible. 8 is a whole node."""
    gpu_index: int = Field(0, ge=0)
    """Which GPU, when there is one."""
    expected_hbm_gb: int = Field(192, ge=8)
    """What `recipe check` compares its estimate with."""

    @field_validator("gpus", mode="before")
    @classmethod
    def _uses_the_whole_mesh(cls, gpus: Any) -> Any:
        if gpus in (2, 4):
            raise ValueError(
                f"{gpus} GPUs are refused. The 8 MI300X of a node are linked in pairs, so {gpus} of them have only "
                f"{gpus - 1} of their 7 links each, and sharding waits on those. Use 1 or 8."
            )
        return gpus


class Autotune(Section):
    enabled: bool = True
    """False gives safe settings, marked unmeasured."""
    plan_path: PathText = "out/mindxtrain.tuned.yaml"
    """No effect: the plan is stored with the generation."""
    budget_seconds: int = Field(60, ge=10, le=600)
    """The plan names what it had no time to compare."""
    policy: Literal["aot_only"] = "aot_only"
    """Nothing is tuned once training has begun."""
    max_activation_gb: float | None = Field(None, gt=0)
    """Bounds the pack size. Null is a quarter of memory."""
    use_plan: PathText | None = None
    """A plan file to obey in place of probing."""


class Model(Section):
    name: Text
    """A Hub id or a folder, with safetensors weights."""
    revision: str | None = None
    """Branch, tag or commit; a generation keeps the commit that it first resolved."""
    attn_implementation: Literal["flash_attention_2", "sdpa", "eager"] = "flash_attention_2"
    """Where prefix trees are not used: `eager`, or else PyTorch SDPA."""
    torch_dtype: Precision = "bfloat16"
    """As `train.precision`."""
    trust_remote_code: bool = False
    """Lets the model run its own code."""


class Recipe(Section):
    meta: Meta
    hardware: Hardware = Hardware()
    autotune: Autotune = Autotune()
    model: Model
    data: Data
    train: Train = Train()
    incremental: Incremental = Incremental()
    eval: Eval = Eval()
    quantize: Quantize = Quantize()
    mei: Mei = Mei()
    gate: Gate = Gate()
    watch: Watch = Watch()
    serve: Serve = Serve()
    publish: Publish = Publish()
    receipt: Receipt = Receipt()
    stages: CodeReferences = ()
    """[Stages of your own](python.md#a-stage), each as `package.module:name`. They run before the manifest."""

    @property
    def processes(self) -> int:
        """How many train together."""
        return 8 if self.hardware.gpus == 8 else self.train.fsdp.cpu_processes if not self.hardware.gpus else 1

    @property
    def takes_kl_to_base(self) -> bool:
        return bool(self.train.method.imitates and self.train.method.trained_adapter) and self.processes == 1

    def snapshot(self) -> str:
        """The text of config.snapshot.yaml: every default and null, keys sorted."""
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=True)

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted key to value."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def is_under(key: str, *sections: str) -> bool:
    return f"{key}.".startswith(tuple(f"{section}." for section in sections))


def differing_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))
