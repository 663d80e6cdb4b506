"""grpo and gspo: TRL's GRPOTrainer, on the prompts in the shards."""

from itertools import chain
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import add_fused_lm_head

from mindxtrain_assets.metrics.rewards import Reward, load_rewards
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.methods import Sampled
from mindxtrain_assets.stages.checkpoint.process_group import gathered
from mindxtrain_assets.stages.checkpoint.setup import Setup
from mindxtrain_assets.stages.checkpoint.trainer_mixin import TrainerMixin


def _for_trl(name: str, reward: Reward, rows: list[Sequence], encoder: ChatEncoder) -> Any:
    def score(prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        asked = (rows[int(number)] for number in prompts)
        return [
            reward(*map(encoder.decode, (answer, row.answer, row.prompt)))
            for row, answer in zip(asked, completion_ids, strict=True)
        ]

    score.__name__ = name
    return score


class SamplingTrainer(TrainerMixin, GRPOTrainer):
    """Samples answers and rewards them.

    A row's `prompt` is its number in `rows`, since decoding tokens and encoding them again may change them.
    """

    def __init__(self, setup: Setup) -> None:
        method = setup.recipe.train.method
        assert isinstance(method, Sampled)
        batches = setup.in_steps(setup.rows(), setup.rows_per_step // method.num_generations)
        self.steps = [list(chain(*batch)) for batch in batches for _ in range(method.updates_per_sample)]
        self.steps_between_saves = method.updates_per_sample  # Until then, sampled answers are still in use.
        self.rows = [sequence for (sequence,) in setup.share(batches)]
        setup.model.generation_config.eos_token_id = setup.encoder.stop_tokens
        options = method.trl_options() | {"generation_kwargs": {"use_cache": True}, "shuffle_dataset": False}
        if setup.reference:
            options["beta"] = 0.0  # With a penalty, TRL would load a copy of its own, in float32.
        super().__init__(
            setup,
            args=setup.arguments(GRPOConfig, len(self.steps), **options),
            train_dataset=Dataset.from_dict({"prompt": [str(number) for number in range(len(self.rows))]}),
            reward_funcs=[_for_trl(*named, self.rows, setup.encoder) for named in load_rewards(method).items()],
        )
        if setup.reference:
            add_fused_lm_head(setup.reference, temperature=method.temperature)
            self.ref_model, self.beta = setup.reference, method.trl_options()["beta"]

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        return [self.rows[int(number)].prompt for number in prompts], None, {}

    def _generate_single_turn(self, *arguments: Any, **options: Any) -> Any:
        with gathered(self.model):
            return super()._generate_single_turn(*arguments, **options)
