"""The `quantize`, `eval` and `mei` sections."""

from typing import Annotated, Literal

from pydantic import Field

from mindxtrain_assets.recipe.types import OPTIONAL, CodeReferences, Count, PathText, Section, Share, Text


class Quantize(Section):
    enabled: bool = True
    """False skips quantization."""
    scheme: Literal["quark_fp8", "quark_mxfp4", "gptq_rocm", "none"] = "quark_fp8"
    """`gptq_rocm` is refused."""
    ptpc: bool = True
    """FP8 scales for each token and channel; false is one calibrated scale a tensor."""
    weight_only: bool = False
    """MXFP4 for the weights alone, which loses much less."""
    sample_prompts: Count = 8
    """Prompts to compare the loss on, and to calibrate with."""

    @property
    def active(self) -> bool:
        return self.enabled and self.scheme != "none"


class Harness(Section):
    tasks: tuple[Text, ...] = ()
    """lm-eval tasks beside the hold-out tasks. The 1.x default, `[mmlu, gsm8k, ifeval, humaneval]`, needs the Hub and
    days on a CPU: list those to keep it."""
    fewshot: int = Field(5, ge=0)
    """For tasks that do not fix it at 0."""
    limit: Count | None = None
    """The most documents a task."""
    include_path: PathText | None = None
    """A folder of your own task files."""
    run_unsafe_code: bool = False
    """Allows tasks that execute what the model writes."""


class HoldoutTasks(Section):
    max_prompts: Count | None = 48
    """Held-out prompts to evaluate; null is all."""
    max_new_tokens: Count | None = None
    """Null is 1.25 times the longest reference plus 8, and at least a sampling method's own limit."""


class Regression(Section):
    baseline: str = ""
    """Set to `model.name`, the limits on tasks hold against the base as they are, and not tripled. Any other value has
    no effect."""
    threshold_pct: float = -1.0
    """The gate's limit for the hold-out and each task metric, in percent of the champion's; negative tolerates a
    drop."""
    holdout_tasks_pct: float | None = None
    """Another limit for the hold-out tasks, where one answer in 48 is 2%."""
    general_text_pct: float = -5.0
    """The limit for loss on general text, against the champion's and against the base model's."""
    general_text: PathText | None = None
    """A file of paragraphs in place of the built-in ones."""


class JudgeModel(Section):
    model: Text
    """Its name on the [chat server](evaluation.md#a-judge-model)."""
    guideline: Text | None = None
    """A rule that an answer keeps or breaks. Without one, answers are graded against the reference."""


class Eval(Section):
    engine: Literal["auto", "transformers", "vllm"] = "auto"
    """Runs the lm-eval tasks and the standard MEI profile. `auto` is vLLM on a GPU that has it."""
    harness: Harness = Harness()
    holdout: HoldoutTasks = HoldoutTasks()
    metrics: CodeReferences = ()
    """[Metrics of your own](evaluation.md#your-own-metrics) for the hold-out, each as `package.module:NAME`."""
    golden: Annotated[PathText | None, OPTIONAL] = None
    """[Your own test rows](evaluation.md#golden-rows), as for `--data`. All are scored, and none is trained on."""
    task: Annotated[Literal["labels", "text"] | None, OPTIONAL] = None
    """Whether plain answers are scored as labels or as text. Null decides by how often they repeat."""
    judge: Annotated[JudgeModel | None, OPTIONAL] = None
    """A model that grades each answer."""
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


class Mei(Section):
    profile: Literal["local", "standard"] = "local"
    """See [MEI](evaluation.md#mei)."""
    context_tiers: tuple[Annotated[int, Field(ge=8)], ...] = Field((32, 512), min_length=1)
    """Prompt lengths that the local profile measures."""
    requests: Count = 5
    """Timed requests a tier."""
    new_tokens: int = Field(16, ge=2)
    """Tokens a request."""
    quality_raw: dict[Evaluation, Share] = Field(default_factory=dict)
    """Standard profile: results that you measured elsewhere, such as `mt_bench_2turn`."""
