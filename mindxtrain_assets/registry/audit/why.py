"""Ranks the rows that a generation learned by how much they stand behind one answer.

The answer is unlearned in memory, by gradient ascent. The rows whose own loss then rises most are those that taught it.
This takes two forward passes over the rows, where a gradient for each row would take as long as training on them alone.
"""

from typing import Any, cast

import torch

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.data.conversation import Conversation
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.exchanges import answer_text
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import load_adapted, load_model
from mindxtrain_assets.model.engine.runner import Runner, make_runner
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.registry.audit.rows import rows_of
from mindxtrain_assets.stages.gate.compare import Generation
from mindxtrain_assets.stages.gate.contender import Contender

RISE, MOST_STEPS, FIRST_STEP = 3.0, 24, 2e-4
"""The nats by which the answer is made less likely; and the first step's length, as a share of the weights' own."""


def _runner(model: Contender) -> Runner:
    assert model.checkpoint
    if not is_adapter(model.checkpoint):
        return make_runner(
            load_model(model.checkpoint, model.execution, model.trust_remote_code).requires_grad_(), model.execution
        )
    adapted = load_adapted(model.base, model.checkpoint, model.execution, model.trust_remote_code)
    for name, weight in adapted.named_parameters():
        weight.requires_grad_("lora_" in name)
    return make_runner(adapted, model.execution)


def _unlearn(runner: Runner, asked: Sequence) -> float:
    """Returns the loss that the answer had. Steps grow, since that of a well-learned answer is flat at first."""
    weights = [weight for weight in runner.model.parameters() if weight.requires_grad]
    length, before = FIRST_STEP * torch.nn.utils.get_total_norm(weights).item(), None
    for _ in range(MOST_STEPS):
        runner.model.zero_grad()
        loss = runner.backward([asked], 1).item()
        if loss >= (before := loss if before is None else before) + RISE:
            break
        moved = [weight for weight in weights if weight.grad is not None]
        slope = torch.nn.utils.get_total_norm([weight.grad for weight in moved]).item() or 1.0
        for weight in moved:
            weight.data.add_(weight.grad, alpha=length / slope)
        length *= 1.3
    return cast(float, before)


def why(run: RunFolder, exchange: Conversation, most: int, log: Log) -> dict[str, Any]:
    """`exchange` ends with the answer. A row's score is the rise in its summed loss, in nats."""
    run.verified()
    if not run.has_weights:
        raise InputError(f"gc has freed the weights of {run.name}, so they cannot be asked.")
    base = Hub().locate(run.recipe().model, read_pin(run.of("base_model")))
    model, forgotten = Generation(run.path, base, run.home / "cache").model, Registry(run.home).read().tombstones
    encoder = ChatEncoder(base, model.trust_remote_code, model.checkpoint, model.date)
    try:
        asked = encoder.encode_last("", exchange)
    except Unencodable as error:
        raise InputError(f"The prompt and answer cannot be given to {run.name}: {error}.") from None
    if len(asked.tokens) > model.token_limit:
        raise InputError(
            f"The prompt and answer have {len(asked.tokens)} tokens, and {model.token_limit} fit. Shorten them."
        )
    learned = [row for row in rows_of(run) if row["split"] == "train"]
    fitted = fit(
        (cast(Row, row) for row in learned if row["messages"] and "label" not in row), encoder, model.token_limit
    )
    log(f"scoring {len(fitted.rows)} rows")
    before = (runner := _runner(model)).score(fitted.sequences)
    loss = _unlearn(runner, asked)
    log("scoring them again, with the answer unlearned")
    after = runner.score(fitted.sequences)
    rises = [(max(after[each] - before[each] for each in own), row) for row, own in fitted.rows]
    ranked = [
        {
            "row_id": row["row_id"],
            "score": round(rise, 4),
            "sources": row["sources"],
            "tombstoned": row["row_id"] in forgotten,
        }
        | {"prompt": redact(row["messages"][-2:][0]["content"]), "answer": redact(answer_text(row["messages"][-1]))}
        for rise, row in sorted(rises, key=lambda each: -each[0])[:most]
    ]
    counts = {"rows_scored": len(fitted.rows), "rows_not_scored": len(learned) - len(fitted.rows)}
    return {"generation": run.name, "answer_loss": round(loss / asked.answer_length, 4), **counts, "rows": ranked}
