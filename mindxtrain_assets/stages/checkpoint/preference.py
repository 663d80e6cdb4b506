"""dpo, orpo and kto: TRL's trainers, on the tokens in the shards."""

from typing import Any

from datasets import Dataset
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.balancing import balancing_weight
from mindxtrain_assets.recipe.methods import Preference
from mindxtrain_assets.stages.checkpoint.arguments import Setup
from mindxtrain_assets.stages.checkpoint.common import Ours
from mindxtrain_assets.stages.checkpoint.examples import by_row, prompt_and_answer, share

Example = list[Sequence]


class Dpo(Ours, DPOTrainer):
    pass


class Kto(Ours, KTOTrainer):
    pass


class Orpo(Ours, ORPOTrainer):
    @staticmethod
    def tokenize_row(feature: dict[str, Any]) -> dict[str, list[int]]:
        prompt, row = feature["prompt_ids"], {}
        for side in ("chosen", "rejected"):
            answer = feature[f"{side}_ids"]
            row[f"{side}_input_ids"] = prompt + answer
            row[f"{side}_attention_mask"] = [1] * len(prompt + answer)
            row[f"{side}_labels"] = [-100] * len(prompt) + answer
        return row


def examples_of(method: Preference, sequences: list[Sequence]) -> list[Example]:
    if not any(sequence.is_rejected for sequence in sequences):
        raise InputError("kto needs undesirable rows too. Give some the key label: false, or use lora.")
    rows = by_row(sequences)
    return [[sequence] for row in rows for sequence in row] if method.kind == "kto" else rows


def _pair(example: Example) -> dict[str, Any]:
    (prompt, chosen), (_, rejected) = map(prompt_and_answer, example)
    return {"prompt_ids": prompt, "chosen_ids": chosen, "rejected_ids": rejected}


def _judged(examples: list[Example], batch: int) -> list[dict[str, Any]]:
    """KTO estimates its divergence on each prompt with a neighbour's answer."""
    rows = [prompt_and_answer(sequence) for (sequence,) in examples]
    neighbours = (at - 1 if at % batch else at + batch - 1 for at in range(len(rows)))
    return [
        {
            "prompt_ids": prompt,
            "completion_ids": answer,
            "KL_completion_ids": rows[other][1],
            "label": not one.is_rejected,
        }
        for (prompt, answer), other, (one,) in zip(rows, neighbours, examples, strict=True)
    ]


def make_trainer(setup: Setup, model: Any, reference: Any, tokenizer: Any, steps: list[list[Example]]) -> Any:
    method, batch = setup.recipe.train.method, setup.recipe.train.batch
    assert isinstance(method, Preference)
    own = share(steps, setup.team)
    options = {
        "per_device_train_batch_size": batch.per_device,
        "gradient_accumulation_steps": batch.grad_accum,
        "beta": method.beta,
        "max_length": 2 * setup.recipe.data.seq_len,  # No row is cut, nor a prompt with another's answer.
        "disable_dropout": not (method.adapter and method.adapter.dropout),
    }
    if method.kind == "kto":
        bad = sum(sequence.is_rejected for step in steps for (sequence,) in step) / (len(steps) * len(steps[0]))
        # KTO's authors weigh the two kinds so that each counts about as much in all.
        options |= {"desirable_weight": max(1, bad / (1 - bad or 1)), "undesirable_weight": max(1, (1 - bad) / bad)}
    kind, config = {"dpo": (Dpo, DPOConfig), "kto": (Kto, KTOConfig), "orpo": (Orpo, ORPOConfig)}[method.kind]
    rows = _judged(own, batch.per_device) if method.kind == "kto" else list(map(_pair, own))
    trainer: Any = kind(
        setup,
        model=model,
        args=setup.arguments(config, len(steps), **options),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        **({"ref_model": reference} if reference else {}),
    )
    if method.kind == "orpo":  # TRL's other trainers balance the experts unasked.
        trainer.aux_loss_coef = balancing_weight(model)
        trainer.aux_loss_enabled = bool(trainer.aux_loss_coef)
    return trainer
