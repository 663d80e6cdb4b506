"""The whole recipe. docs/recipes.md describes every key."""

from collections.abc import Mapping
from typing import Any, Literal

import yaml
from pydantic import Field

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.measure import Eval, Mei, Quantize
from mindxtrain_assets.recipe.release import Publish, Receipt, Serve
from mindxtrain_assets.recipe.retraining import Gate, Incremental, Watch
from mindxtrain_assets.recipe.train import Precision, Train
from mindxtrain_assets.recipe.types import GenerationName, PathText, Text


class Meta(Frozen):
    project: Text
    run_name: GenerationName
    seed: int = Field(2048, ge=0)
    license: str = "apache-2.0"
    description: str = ""


class Hardware(Frozen):
    name: Literal["mi300x", "mi325x", "mi350x", "mi355x", "consumer_gpu", "local"] = "mi300x"
    gfx_arch: Literal["gfx900", "gfx90c", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1103"] = (
        "gfx942"
    )
    gpus: Literal[0, 1, 8] = 1
    gpu_index: int = Field(0, ge=0)
    expected_hbm_gb: int = Field(192, ge=8)


class Autotune(Frozen):
    enabled: bool = True
    plan_path: PathText = "out/mindxtrain.tuned.yaml"
    budget_seconds: int = Field(60, ge=10, le=600)
    policy: Literal["aot_only"] = "aot_only"
    max_activation_gb: float | None = Field(None, gt=0)
    use_plan: PathText | None = None


class Model(Frozen):
    name: Text
    revision: str | None = None
    attn_implementation: Literal["flash_attention_2", "sdpa", "eager"] = "flash_attention_2"
    torch_dtype: Precision = "bfloat16"
    trust_remote_code: bool = False


class Recipe(Frozen):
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
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def differing_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))
