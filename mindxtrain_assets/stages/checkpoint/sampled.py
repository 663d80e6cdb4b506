"""grpo and gspo: TRL's GRPOTrainer, on the prompts in the shards."""

from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import add_fused_lm_head

from mindxtrain_assets.metrics.rewards import Reward, load_rewards
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.recipe.methods import Grpo, Sampled
from mindxtrain_assets.stages.checkpoint.arguments import Setup
from mindxtrain_assets.stages.checkpoint.common import Ours
from mindxtrain_assets.stages.checkpoint.examples import prompt_and_answer, share
from mindxtrain_assets.stages.checkpoint.team import gathered

# One importance ratio for a whole answer. It varies far less than a token's, so it is clipped far closer.
_GSPO = {"importance_sampling_level": "sequence", "loss_type": "grpo", "epsilon": 3e-4, "epsilon_high": 4e-4}


class Sampler(Ours, GRPOTrainer):
    """A row's `prompt` is its number in `prompts`, since decoding tokens and encoding them again may change them."""

    prompts: list[list[int]]

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        return [self.prompts[int(number)] for number in prompts], None, {}

    def _generate_single_turn(self, *arguments: Any, **options: Any) -> Any:
        with gathered(self.model):
            return super()._generate_single_turn(*arguments, **options)


def _for_trl(name: str, reward: Reward, rows: list[tuple[list[int], list[int]]], encoder: ChatEncoder) -> Any:
    def score(prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        asked = (rows[int(number)] for number in prompts)
        return [
            reward(*map(encoder.decode, (answer, reference, prompt)))
            for (prompt, reference), answer in zip(asked, completion_ids, strict=True)
        ]

    score.__name__ = name
    return score


def make_trainer(
    setup: Setup, model: Any, reference: Any, encoder: ChatEncoder, steps: list[list[list[Sequence]]]
) -> Any:
    method, batch = setup.recipe.train.method, setup.recipe.train.batch
    assert isinstance(method, Sampled)
    rows = [prompt_and_answer(sequence) for (sequence,) in share(steps, setup.team)]
    kl_coef = method.kl_coef if isinstance(method, Grpo) else 0.0
    model.generation_config.eos_token_id = encoder.stop_tokens
    arguments = setup.arguments(
        GRPOConfig,
        len(steps) * method.updates_per_sample,
        per_device_train_batch_size=batch.per_device,
        gradient_accumulation_steps=batch.grad_accum,
        num_generations=method.num_generations,
        num_iterations=method.updates_per_sample,
        max_completion_length=method.max_new_tokens,
        temperature=method.temperature,
        generation_kwargs={"use_cache": True},
        shuffle_dataset=False,
        beta=0.0 if reference else kl_coef,  # With a penalty, TRL would load a copy of its own, in float32.
        **({} if isinstance(method, Grpo) else _GSPO),
    )
    trainer = Sampler(
        setup,
        model=model,
        args=arguments,
        train_dataset=Dataset.from_dict({"prompt": [str(number) for number in range(len(rows))]}),
        reward_funcs=[_for_trl(name, reward, rows, encoder) for name, reward in load_rewards(method).items()],
        processing_class=encoder.tokenizer,
    )
    trainer.prompts = [prompt for prompt, _ in rows]
    if reference:
        add_fused_lm_head(reference, temperature=method.temperature)
        trainer.ref_model, trainer.beta = reference, kl_coef
    return trainer
