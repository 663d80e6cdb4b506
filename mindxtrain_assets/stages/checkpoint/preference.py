"""dpo, orpo and kto: TRL's trainers, on the tokens in the shards."""

from itertools import chain
from statistics import fmean
from typing import Any, ClassVar

from datasets import Dataset
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.balancing import balancing_weight
from mindxtrain_assets.recipe.methods import Preference
from mindxtrain_assets.stages.checkpoint.setup import Setup
from mindxtrain_assets.stages.checkpoint.trainer_mixin import TrainerMixin

Example = list[Sequence]


class _PreferenceMixin(TrainerMixin):
    """Gives a trainer pairs of a chosen and a rejected answer, unless it has its own `examples` and `dataset`."""

    config_class: ClassVar[Any]

    def __init__(self, setup: Setup) -> None:
        method = setup.recipe.train.method
        assert isinstance(method, Preference)
        steps = setup.in_steps(self.examples(setup), setup.rows_per_step)
        self.steps = [list(chain(*step)) for step in steps]
        options = {
            "beta": method.beta,
            "max_length": 2 * setup.recipe.data.seq_len,  # No row is cut, nor a prompt with another's answer.
            "disable_dropout": not (method.adapter and method.adapter.dropout),
        }
        super().__init__(
            setup,
            args=setup.arguments(self.config_class, len(steps), **options, **self.options()),
            train_dataset=Dataset.from_list(self.dataset(setup.share(steps), setup.recipe.train.batch.per_device)),
            **({"ref_model": setup.reference} if setup.reference else {}),
        )

    def examples(self, setup: Setup) -> list[Example]:
        return setup.rows()

    def options(self) -> dict[str, Any]:
        return {}

    def dataset(self, examples: list[Example], batch: int) -> list[dict[str, Any]]:
        return [
            {"prompt_ids": good.prompt, "chosen_ids": good.answer, "rejected_ids": bad.answer} for good, bad in examples
        ]


class DpoTrainer(_PreferenceMixin, DPOTrainer):
    config_class = DPOConfig


class OrpoTrainer(_PreferenceMixin, ORPOTrainer):
    config_class = ORPOConfig

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.aux_loss_coef = balancing_weight(setup.model)  # TRL's other trainers balance the experts unasked.
        self.aux_loss_enabled = bool(self.aux_loss_coef)

    @staticmethod
    def tokenize_row(feature: dict[str, Any]) -> dict[str, list[int]]:
        prompt, row = feature["prompt_ids"], {}
        for side in ("chosen", "rejected"):
            answer = feature[f"{side}_ids"]
            row[f"{side}_input_ids"] = prompt + answer
            row[f"{side}_attention_mask"] = [1] * len(prompt + answer)
            row[f"{side}_labels"] = [-100] * len(prompt) + answer
        return row


class KtoTrainer(_PreferenceMixin, KTOTrainer):
    config_class = KTOConfig

    def examples(self, setup: Setup) -> list[Example]:
        if not any(sequence.is_rejected for sequence in setup.sequences):
            raise InputError("kto needs undesirable rows too. Give some the key label: false, or use lora.")
        return [[sequence] for row in setup.rows() for sequence in row]

    def options(self) -> dict[str, Any]:
        """KTO's authors weigh the two kinds so that each counts about as much in all."""
        bad = fmean(sequence.is_rejected for step in self.steps for sequence in step)
        return {"desirable_weight": max(1, bad / (1 - bad or 1)), "undesirable_weight": max(1, (1 - bad) / bad)}

    def dataset(self, examples: list[Example], batch: int) -> list[dict[str, Any]]:
        """KTO estimates its divergence on each prompt with a neighbour's answer."""
        return [
            {
                "prompt_ids": own.prompt,
                "completion_ids": own.answer,
                "KL_completion_ids": examples[at - 1 if at % batch else at + batch - 1][0].answer,
                "label": not own.is_rejected,
            }
            for at, (own,) in enumerate(examples)
        ]
