"""`train.method`: the nine ways to train."""

from typing import Annotated, Literal

from pydantic import Field

from mindxtrain_assets.recipe.types import Count, Section, Share, Text

ATTENTION_MODULES = ("q_proj", "k_proj", "v_proj", "o_proj")
BUILT_IN_REWARDS = ("exact_answer", "json_fields")
RewardName = Annotated[str, Field(pattern=r"^(exact_answer|json_fields|[^\x00]+\.py:[A-Za-z_]\w*)$")]


class AllWeights(Section):
    kind: Literal["full", "cpt"]


class Adapter(Section):
    r: int = Field(16, ge=1, le=512)
    """The adapter's rank."""
    alpha: int = Field(32, ge=1, le=1024)
    """Its update is scaled by alpha / r."""
    dropout: Share = 0.0
    """Rules out the fused CPU paths."""
    target_modules: tuple[Text, ...] = Field((*ATTENTION_MODULES, "gate_proj", "up_proj", "down_proj"), min_length=1)
    """Each must match a layer other than the head."""


class Lora(Adapter):
    kind: Literal["lora"]


class QLora(Adapter):
    kind: Literal["qlora"]
    target_modules: tuple[Text, ...] = Field(ATTENTION_MODULES, min_length=1)
    """As for lora."""
    quant_bits: Literal[4, 8] = 4
    """The frozen weights are held as NF4 or int8."""


class _MayAdapt(Section):
    adapter: Adapter | None = None
    """Trains a LoRA adapter with these keys. Null trains every weight."""


class Preference(_MayAdapt):
    kind: Literal["dpo", "orpo", "kto"]
    beta: float = Field(0.1, gt=0)
    """How closely dpo and kto keep to the starting model; the weight of orpo's odds ratio."""


class Sampled(_MayAdapt):
    num_generations: int = Field(4, ge=2)
    """Answers sampled for each prompt. It must divide per_device × grad_accum, which counts answers."""
    rewards: tuple[RewardName, ...] = Field(("exact_answer",), min_length=1)
    """Summed. Each is `exact_answer`, `json_fields` or `FILE.py:FUNCTION`."""
    max_new_tokens: Count = 256
    """The longest sampled answer."""
    temperature: float = Field(1.0, gt=0)
    """Of the sampling."""
    updates_per_sample: Count = 1
    """Optimizer steps on each batch of sampled answers."""


class Grpo(Sampled):
    kind: Literal["grpo"]
    kl_coef: float = Field(0.04, ge=0)
    """The penalty for leaving the starting model; 0 needs no copy of it."""


class Gspo(Sampled):
    kind: Literal["gspo"]
    updates_per_sample: Count = 2
    """As for grpo. Only from the second on do sequence-level ratios differ from grpo's."""


Method = Annotated[AllWeights | Lora | QLora | Preference | Grpo | Gspo, Field(discriminator="kind")]


def adapter_of(method: Method) -> Adapter | None:
    """None where every weight trains."""
    return method if isinstance(method, Adapter) else None if isinstance(method, AllWeights) else method.adapter


def imitates(method: Method) -> bool:
    """Whether it learns the rows' own answers, token by token."""
    return isinstance(method, Adapter | AllWeights)


def has_reference(method: Method) -> bool:
    """Whether it needs a frozen copy of the starting model. An adapter serves as its own."""
    compares = method.kind in ("dpo", "kto") or (isinstance(method, Grpo) and method.kl_coef > 0)
    return compares and not adapter_of(method)
