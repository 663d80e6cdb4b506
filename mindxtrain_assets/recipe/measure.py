"""The `quantize`, `eval` and `mei` sections."""

from typing import Annotated, Literal

from pydantic import Field

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.recipe.types import Count, PathText, Share, Text


class Quantize(Frozen):
    enabled: bool = True
    scheme: Literal["quark_fp8", "quark_mxfp4", "gptq_rocm", "none"] = "quark_fp8"
    ptpc: bool = True
    weight_only: bool = False
    sample_prompts: Count = 8

    @property
    def active(self) -> bool:
        return self.enabled and self.scheme != "none"


class Harness(Frozen):
    tasks: tuple[Text, ...] = ()
    fewshot: int = Field(5, ge=0)
    limit: Count | None = None
    include_path: PathText | None = None
    run_unsafe_code: bool = False


class HoldoutTasks(Frozen):
    max_prompts: Count | None = 48
    max_new_tokens: Count | None = None


class Regression(Frozen):
    baseline: str = ""
    threshold_pct: float = -1.0
    holdout_tasks_pct: float | None = None
    general_text_pct: float = -10.0
    general_text: PathText | None = None


class Eval(Frozen):
    harness: Harness = Harness()
    holdout: HoldoutTasks = HoldoutTasks()
    regression: Regression = Regression()


STANDARD_TIERS = (32, 512, 8192, 32768)
Evaluation = Literal[
    "mab",
    "ifeval_strict_prompt",
    "mt_bench_2turn",
    "livebench_reasoning",
    "gpqa_diamond",
    "mmlu_pro",
    "bigcodebench_hard_pass1",
]


class Mei(Frozen):
    profile: Literal["local", "standard"] = "local"
    context_tiers: tuple[Annotated[int, Field(ge=8)], ...] = Field((32, 512), min_length=1)
    requests: Count = 5
    new_tokens: int = Field(16, ge=2)
    quality_raw: dict[Evaluation, Share] = Field(default_factory=dict)
