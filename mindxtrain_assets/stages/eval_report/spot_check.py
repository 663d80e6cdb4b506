"""`eval-checkpoint`: an adapter's loss against its base model's, on the rows of one file."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.core.packs import is_stored
from mindxtrain_assets.data.conversation import Conversation
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.rows import desirable, read_side
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.model.encoding.chat import ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.architectures import traits_of
from mindxtrain_assets.model.engine.choices import open_choices
from mindxtrain_assets.model.engine.loading import load_config, load_model, load_trained
from mindxtrain_assets.model.engine.runner import Runner, answer_tokens, make_runner
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import DREAM_CORPUS, LEARNED
from mindxtrain_assets.provenance.record import template_date
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.schema import Recipe

MAX_TOKENS = 1024


Row = tuple[str, str, Conversation]
"""Where it stands, its id, and its turns."""


def _rows_in(path: Path, data: Data, log: Log) -> Iterator[Row]:
    transforms = Transforms(data.transforms)
    for read in read_rows(path, fields=data.fields):
        read = transforms.apply(read, str(path))
        if read.conversation is None or read.left_out_by:
            log(f"{path}:{read.line}: set aside: {read.reason or f'{read.left_out_by} left it out'}")
        else:
            yield f"{path}:{read.line}", str(read.row_id), read.conversation


def _unseen(rows: list[Row], run: Path | None, path: Path, may_replace: bool, log: Log) -> list[Row]:
    """The file's rows that the adapter was not trained on. If it has none, the generation's hold-out may stand in."""
    if run is None:
        log("note: no generation here lists the adapter's rows, so it may have been trained on these.")
        return rows
    learned = read_model(Learned, run / LEARNED, "list of learned rows").row_ids
    unseen = [row for row in rows if row[1] not in learned]
    if unseen and len(unseen) < len(rows):
        log(f"{path}: {len(rows) - len(unseen)} rows are set aside: the adapter was trained on them")
    if unseen or not rows:
        return unseen
    why, corpus = f"the adapter was trained on every row of {path}", DREAM_CORPUS.under(run)
    if may_replace and is_stored(corpus / "holdout.jsonl") and (held_out := desirable(read_side(corpus, "holdout"))):
        log(f"note: {why}, so its generation's hold-out is scored.")
        return [(f"held-out row {row['row_id']}", row["row_id"], row) for row in held_out]
    raise StageError(f"There is no row to score: {why}. Give other rows with --jsonl, or run `mindxtrain eval`.")


def _cut(row_id: str, conversation: Conversation, encoder: ChatEncoder) -> list[Sequence]:
    whole = encoder.encode(row_id, conversation)
    if cut := [replace(s, tokens=s.tokens[:MAX_TOKENS]) for s in whole if s.answer_start < MAX_TOKENS]:
        return cut
    raise Unencodable(f"its answer starts beyond {MAX_TOKENS} tokens")


def _encode(rows: list[Row], encoders: list[ChatEncoder], log: Log) -> Iterator[list[list[Sequence]]]:
    for place, row_id, conversation in rows:
        try:
            yield [_cut(row_id, conversation, encoder) for encoder in encoders]
        except Unencodable as error:
            log(f"{place}: set aside: {error}")


def _mean_row_loss(runner: Runner, rows: list[list[Sequence]]) -> float:
    losses = runner.score([sequence for row in rows for sequence in row])
    return statistics.fmean(sum(losses[sequence] for sequence in row) / answer_tokens(row) for row in rows)


def spot_check(
    recipe: Recipe, base: Path, adapter: Path, run: Path | None, path: Path, most: int, may_replace: bool, log: Log
) -> dict[str, Any]:
    """`run` is the folder of the generation that trained the adapter, if one is known."""
    trusted = recipe.model.trust_remote_code
    encoders = [ChatEncoder(base, trusted, own, template_date(run) if run else None) for own in (None, adapter)]
    unseen = _unseen(list(_rows_in(path, recipe.data, log)), run, path, may_replace, log)
    if not (rows := list(islice(_encode(unseen, encoders, log), most))):
        raise StageError(f"{path} has no row to score. Give a chat JSONL file with --jsonl.")
    of_base, of_adapter = map(list, zip(*rows, strict=True))
    execution = open_choices(recipe, this_machine(), traits_of(load_config(base, trusted))).start
    before = _mean_row_loss(make_runner(load_model(base, execution, trusted), execution), of_base)
    after = _mean_row_loss(make_runner(load_trained(base, adapter, execution, trusted), execution), of_adapter)
    return {
        "base_model": recipe.model.name,
        "adapter_dir": str(adapter),
        "n": len(rows),
        "base_loss": before,
        "adapter_loss": after,
        "delta": after - before,
    }
