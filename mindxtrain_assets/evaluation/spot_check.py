"""`eval-checkpoint`: an adapter's loss against its base model's, on the rows of one file."""

import statistics
from itertools import islice
from pathlib import Path
from typing import Any

from mindxtrain_assets.autotune.choices import open_choices
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.corpus.reading.reader import read_rows
from mindxtrain_assets.engine.architectures import traits_of
from mindxtrain_assets.engine.loading import load_config, load_model, load_trained
from mindxtrain_assets.engine.runner import Runner, answer_tokens, make_runner
from mindxtrain_assets.lineage.ancestry import Learned
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.lineage.stages import LEARNED
from mindxtrain_assets.packing.chat import ChatEncoder, Unencodable
from mindxtrain_assets.packing.tree import Sequence
from mindxtrain_assets.recipe.schema import Recipe

MAX_TOKENS = 1024


def _encode(path: Path, encoder: ChatEncoder, most: int, log: Log) -> list[list[Sequence]]:
    rows = []
    for read in islice(read_rows(path), most):
        try:
            if read.conversation is None:
                raise Unencodable(read.reason)
            whole = encoder.encode(str(read.row_id), read.conversation)
            cut = [
                Sequence(s.row_id, s.tokens[:MAX_TOKENS], s.answer_start) for s in whole if s.answer_start < MAX_TOKENS
            ]
            if not cut:
                raise Unencodable(f"its answer starts beyond {MAX_TOKENS} tokens")
            rows.append(cut)
        except Unencodable as error:
            log(f"{path}:{read.line}: set aside: {error}")
    if not rows:
        raise StageError(f"{path} has no row to score. Give a chat JSONL file with --jsonl.")
    return rows


def _mean_row_loss(runner: Runner, rows: list[list[Sequence]]) -> float:
    losses = runner.score([sequence for row in rows for sequence in row])
    return statistics.fmean(sum(losses[sequence] for sequence in row) / answer_tokens(row) for row in rows)


def _trained(adapter: Path, rows: list[list[Sequence]]) -> int | None:
    """How many of them it has learned, so that a fall in loss is not read as more. None where that is unknown."""
    path = adapter.resolve().with_name(LEARNED)
    if not (path.is_file() and (learned := read_model(Learned, path, "list of learned rows")).is_known):
        return None
    row_ids = learned.row_ids
    return sum(row[0].row_id in row_ids for row in rows)


def spot_check(recipe: Recipe, base: Path, adapter: Path, path: Path, most: int, log: Log) -> dict[str, Any]:
    trusted = recipe.model.trust_remote_code
    rows = _encode(path, ChatEncoder(base, trusted), most, log)
    execution = open_choices(recipe, this_machine(), traits_of(load_config(base, trusted))).start
    before = _mean_row_loss(make_runner(load_model(base, execution, trusted), execution), rows)
    after = _mean_row_loss(make_runner(load_trained(base, adapter, execution, trusted), execution), rows)
    return {
        "base_model": recipe.model.name,
        "adapter_dir": str(adapter),
        "n": len(rows),
        "n_trained": _trained(adapter, rows),
        "base_loss": before,
        "adapter_loss": after,
        "delta": after - before,
    }
