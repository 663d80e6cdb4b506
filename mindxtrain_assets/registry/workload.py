"""How much a generation would train on, from a sample of its source, without storing anything."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.data.gather import gather
from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.data.sources import SourceFile, written_at
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import build_tree
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.stages.curation.dry_run import dry_run

READ_BYTES, TOKENIZED_ROWS = 16 << 20, 1000


@dataclass(frozen=True)
class Workload:
    source_bytes: int
    rows: int
    held_out: int
    tokens_per_row: float
    """With a prefix that the rows of a step share counted once."""
    recent_rows: int
    """Those of each agent's newest dream, which `train.schedule.recent_share` repeats."""


def _newest_rows(files: list[SourceFile], recipe: Recipe, tombstones: set[str]) -> tuple[list[Row], float]:
    """Newest first, and the part of the source's bytes that was read for them."""
    files = sorted(files, key=lambda file: str(written_at(file.name) or ""), reverse=True)
    sizes, read, taken = [file.path.stat().st_size for file in files], 0, 0
    while taken < len(files) and read < READ_BYTES:
        read, taken = read + sizes[taken], taken + 1
    lines = dry_run(files[:taken], recipe.data, recipe.train.method, tombstones)
    return [line.row for line in lines if not line.objection], read / max(1, sum(sizes))


def _tokens_per_row(rows: list[Row], recipe: Recipe) -> float:
    if not (folder := Hub().config_at_hand(recipe.model)) or recipe.model.trust_remote_code:
        raise InputError(f"the tokenizer of {recipe.model.name} is not here, or runs its own code")
    fitted = fit(rows, ChatEncoder(folder, False), recipe.data.token_limit(None), recipe.train.method.takes)
    if not fitted.rows:
        raise InputError("no new row would be trained on")
    steps = plan_steps(fitted.sequences, recipe.train.batch.rows_per_step if recipe.data.packing else 1, 1, seed=0)
    return sum(len(build_tree(step).tokens) for step in steps) / len(rows)


def _count_recent(rows: list[Row]) -> int:
    files = [PurePosixPath(row["sources"][0]["file"]) for row in rows]
    newest = {file.parent: file for file in sorted(files) if written_at(str(file))}
    return sum(newest.get(file.parent) == file for file in files)


def workload(home: Path, recipe: Recipe) -> Workload:
    """It leaves out near duplicates, the newest cycle's own hold-out, and the choice of rows by agent."""
    data, incremental, registry = recipe.data, recipe.incremental, Registry(home).read()
    if data.is_remote:
        raise InputError("the source would have to be downloaded")
    with TemporaryDirectory() as work:
        files = gather(data, Path(work)).files
        rows, part_read = _newest_rows(files, recipe, registry.tombstones)
        size = sum(file.path.stat().st_size for file in files)
    champion = registry.champion_for(recipe) if incremental.start == "champion" else None
    learned = champion.learned().row_ids if champion else set()
    new = [row for row in rows if row["row_id"] not in learned]
    held_out = len(rows) * data.holdout.share / (part_read or 1)
    # The rows that were held out before are among those not learned, and what was not read is old.
    fresh = max(len(new) - len(rows) * data.holdout.share, len(new) / 10) / (1 if learned else part_read or 1)
    fresh = min(fresh, data.max_samples or fresh)
    replayed = min(fresh * incremental.replay_ratio, incremental.max_replay_rows, len(learned))
    chosen = new[: data.max_samples or None]
    per_row = _tokens_per_row(chosen[:TOKENIZED_ROWS], recipe)
    return Workload(size, round(fresh + replayed), round(held_out), per_row, _count_recent(chosen))
