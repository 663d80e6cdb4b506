"""A generation's answer loss on the validation split, which it never trains on and the gate never reads."""

from typing import Any, cast

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.data.conversation import with_an_answer
from mindxtrain_assets.data.parsed import read_conversations
from mindxtrain_assets.data.rows import LEDGER, Row, desirable, draw_prompts
from mindxtrain_assets.model.engine.plan import Execution, read_execution
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import template_date
from mindxtrain_assets.stages.gate.contender import Contender

MOST_ROWS = 96


def validation_rows(run: RunFolder) -> list[Row]:
    ledger = read_jsonl(run.checked("dream_corpus", f"corpus/{LEDGER}"))
    wanted = {entry["row_id"] for entry in ledger if entry["fate"] == "validation"}
    texts = read_conversations(run.of("dream_snapshot"))
    found = ({"row_id": i, "prompt_id": i, "split": "validation", **text} for i, text in texts if i in wanted)
    if not (rows := draw_prompts(desirable(with_an_answer(cast(Row, row)) for row in found), MOST_ROWS)):
        raise InputError(f"{run.name} has no validation row. Raise data.holdout.validation_share, or add rows.")
    return rows


def validate(run: RunFolder) -> dict[str, Any]:
    recipe, pin, rows = run.recipe(), read_pin(run.of("base_model")), validation_rows(run)
    base, execution = Hub().locate(recipe.model, pin), read_execution(run.of("autotune_plan"))
    if execution.device != "cpu" and not this_machine().gpus:  # It was trained in a pod.
        execution = Execution(threads=this_machine().cores, attention_path="isolated")
    limit = recipe.data.token_limit(pin.context_tokens)
    trusted, date = recipe.model.trust_remote_code, template_date(run.path)
    digests = [pin.digest, run.require("checkpoint").digest]
    model = Contender(base, run.of("checkpoint"), execution, trusted, limit, run.home / "cache", digests, date)
    losses = model.score(rows, [], [], 0).losses
    if not losses:
        raise InputError("No validation row fits data.seq_len. Raise it.")
    loss, tokens = map(sum, zip(*losses.values(), strict=True))
    return {"validation_loss": loss / tokens, "rows": len(losses), "basis": digest_json(sorted(losses))[:16]}
