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
from mindxtrain_assets.recipe.data import Fields
from mindxtrain_assets.recipe.schema import Recipe

MAX_TOKENS = 1024


def _encode(path: Path, encoder: ChatEncoder, most: int, log: Log, fields: Fields) -> list[list[Sequence]]:
    rows = []
    for read in islice(read_rows(path, fields=fields), most):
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


def _unseen(adapter: Path, rows: list[list[Sequence]], path: Path, log: Log) -> list[list[Sequence]]:
    """A file of trained rows alone can only be meant to check the training, and stays as it is."""
    listing = adapter.resolve().with_name(LEARNED)
    learned = read_model(Learned, listing, "list of learned rows").row_ids if listing.is_file() else set()
    unseen = [row for row in rows if row[0].row_id not in learned]
    if not unseen:
        log(f"note: the adapter was trained on every row of {path}, so this is its training loss.")
    elif len(unseen) < len(rows):
        log(f"{path}: {len(rows) - len(unseen)} rows are set aside: the adapter was trained on them")
    return unseen or rows


def spot_check(recipe: Recipe, base: Path, adapter: Path, path: Path, most: int, log: Log) -> dict[str, Any]:
    trusted = recipe.model.trust_remote_code
    rows = _unseen(adapter, _encode(path, ChatEncoder(base, trusted), most, log, recipe.data.fields), path, log)
    execution = open_choices(recipe, this_machine(), traits_of(load_config(base, trusted))).start
    before = _mean_row_loss(make_runner(load_model(base, execution, trusted), execution), rows)
    after = _mean_row_loss(make_runner(load_trained(base, adapter, execution, trusted), execution), rows)
    return {
        "base_model": recipe.model.name,
        "adapter_dir": str(adapter),
        "n": len(rows),
        "base_loss": before,
        "adapter_loss": after,
        "delta": after - before,
    }
