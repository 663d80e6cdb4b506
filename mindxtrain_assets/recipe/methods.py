"""`train.method`: one declaration for each way to train.

A method's fields are its recipe keys. Its class attributes and properties are all that the stages ask of it.
"""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from mindxtrain_assets.recipe.types import Count, Section, Share, Text

ATTENTION_MODULES = ("q_proj", "k_proj", "v_proj", "o_proj")
BUILT_IN_REWARDS = ("exact_answer", "json_fields")
RewardName = Annotated[str, Field(pattern=rf"^({'|'.join(BUILT_IN_REWARDS)}|[^\x00]+\.py:[A-Za-z_]\w*)$")]
Takes = Literal["answers", "everything", "pair", "judged", "prompt"]
_TRAINERS, _OBJECTIVES = "mindxtrain_assets.stages.checkpoint", "mindxtrain_assets.metrics.objectives"


class Adapter(Section):
    r: int = Field(16, ge=1, le=512)
    """The adapter's rank."""
    alpha: int = Field(32, ge=1, le=1024)
    """Its update is scaled by alpha / r."""
    dropout: Share = 0.0
    """Rules out the fused CPU paths."""
    target_modules: tuple[Text, ...] = Field((*ATTENTION_MODULES, "gate_proj", "up_proj", "down_proj"), min_length=1)
    """Each must match a layer other than the head."""


class Method(Section):
    """A way to train. The defaults are those of supervised training on every weight."""

    kind: str

    trainer: ClassVar[str] = f"{_TRAINERS}.supervised:TreeTrainer"
    """The TRL trainer, which takes a `Setup`. It is named and not imported, as that would import PyTorch."""
    objective: ClassVar[str | None] = None
    """The `Objective` that evaluation and the gate judge it by. None is the answer loss."""
    takes: ClassVar[Takes] = "answers"
    """What it takes from a row. Methods that take the same share their tokens, learned rows and hold-out."""
    row_kinds: ClassVar[tuple[str, ...]] = ("chat", "text", "pair")
    """The kinds of row that it trains on. Curation sets the others aside."""
    unsuited: ClassVar[str] = "is plain text, and {kind} needs a prompt and an answer"
    """The reason that it gives for those."""
    can_fuse: ClassVar[bool] = False
    """Whether the fused CPU paths can train it."""
    makes_all_logits: ClassVar[bool] = False
    """Whether its loss holds the logits of a whole batch at once."""

    @property
    def imitates(self) -> bool:
        """Whether it learns the rows' own answers, token by token."""
        return self.objective is None

    @property
    def trained_adapter(self) -> Adapter | None:
        """The LoRA adapter that it trains. None where every weight trains."""
        return None

    @property
    def frozen_bits(self) -> int | None:
        """How many bits bitsandbytes packs each frozen weight into, if it does."""
        return None

    @property
    def has_reference(self) -> bool:
        """Whether it needs a frozen copy of the starting model. An adapter serves as its own."""
        return False

    @property
    def reward_names(self) -> tuple[str, ...]:
        return ()

    @property
    def sampled_tokens(self) -> int:
        """The longest answer that it samples while training; 0 if it samples none."""
        return 0

    def obstacles(self, per_device: int, rows_per_step: int) -> Iterator[str]:
        """Why it cannot train with this `train.batch`."""
        yield from ()


class Full(Method):
    kind: Literal["full"]


class Cpt(Method):
    kind: Literal["cpt"]
    takes = "everything"


class _AdapterOnly(Adapter, Method):
    @property
    def trained_adapter(self) -> Adapter:
        return self


class Lora(_AdapterOnly):
    kind: Literal["lora"]
    can_fuse = True


class QLora(_AdapterOnly):
    kind: Literal["qlora"]
    target_modules: tuple[Text, ...] = Field(ATTENTION_MODULES, min_length=1)
    """As for lora."""
    quant_bits: Literal[4, 8] = 4
    """The frozen weights are held as NF4 or int8."""

    @property
    def frozen_bits(self) -> int:
        return self.quant_bits


class _MayAdapt(Method):
    adapter: Adapter | None = None
    """Trains a LoRA adapter with these keys. Null trains every weight."""

    @property
    def trained_adapter(self) -> Adapter | None:
        return self.adapter


class Preference(_MayAdapt):
    beta: float = Field(0.1, gt=0)
    """How closely dpo and kto keep to the starting model; the weight of orpo's odds ratio."""
    objective = f"{_OBJECTIVES}:PreferenceMargin"

    @property
    def has_reference(self) -> bool:
        return not self.adapter


class _Paired(Preference):
    takes, row_kinds = "pair", ("pair",)
    unsuited = "has no chosen and rejected answers, which {kind} compares"


class Dpo(_Paired):
    kind: Literal["dpo"]
    trainer = f"{_TRAINERS}.preference:DpoTrainer"


class Orpo(_Paired):
    kind: Literal["orpo"]
    trainer = f"{_TRAINERS}.preference:OrpoTrainer"
    makes_all_logits = True

    @property
    def has_reference(self) -> bool:
        return False


class Kto(Preference):
    kind: Literal["kto"]
    trainer = f"{_TRAINERS}.preference:KtoTrainer"
    takes, row_kinds = "judged", ("chat", "pair", "undesirable")

    def obstacles(self, per_device: int, rows_per_step: int) -> Iterator[str]:
        if per_device < 2:
            yield "train.batch.per_device: kto compares the rows of a batch with each other. Use 2 or more."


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
    trainer, objective = f"{_TRAINERS}.sampled:SamplingTrainer", f"{_OBJECTIVES}:Rewards"
    takes, row_kinds = "prompt", ("chat", "pair")

    @property
    def reward_names(self) -> tuple[str, ...]:
        return self.rewards

    @property
    def sampled_tokens(self) -> int:
        return self.max_new_tokens

    @property
    def has_reference(self) -> bool:
        return self.trl_options()["beta"] > 0 and not self.adapter

    def trl_options(self) -> dict[str, Any]:
        """Its arguments for TRL's GRPOConfig, which Axolotl takes too."""
        return {
            "beta": 0.0,
            "num_generations": self.num_generations,
            "num_iterations": self.updates_per_sample,
            "max_completion_length": self.max_new_tokens,
            "temperature": self.temperature,
        }

    def obstacles(self, per_device: int, rows_per_step: int) -> Iterator[str]:
        if rows_per_step % self.num_generations:
            yield (
                f"train.batch: per_device × grad_accum is {rows_per_step} answers, which is no multiple of "
                f"train.method.num_generations, {self.num_generations}. Change one of them."
            )


class Grpo(Sampled):
    kind: Literal["grpo"]
    kl_coef: float = Field(0.04, ge=0)
    """The penalty for leaving the starting model; 0 needs no copy of it."""

    def trl_options(self) -> dict[str, Any]:
        return super().trl_options() | {"beta": self.kl_coef}


class Gspo(Sampled):
    kind: Literal["gspo"]
    updates_per_sample: Count = 2
    """As for grpo. Only from the second on do sequence-level ratios differ from grpo's."""

    def trl_options(self) -> dict[str, Any]:
        """Takes one importance ratio for a whole answer, which varies less than a token's and is clipped closer."""
        clipped = {"loss_type": "grpo", "epsilon": 3e-4, "epsilon_high": 4e-4}
        return super().trl_options() | {"importance_sampling_level": "sequence"} | clipped


AnyMethod = Annotated[Full | Cpt | Lora | QLora | Dpo | Orpo | Kto | Grpo | Gspo, Field(discriminator="kind")]


def takes_of(kind: object) -> Takes | None:
    """What the method of this `kind` takes from a row; None if there is no such method."""
    methods = get_args(get_args(AnyMethod)[0])
    return next((each.takes for each in methods if kind in get_args(each.model_fields["kind"].annotation)), None)
