"""Takes the weights of an equal training. The cache key also covers counts and lists, which change no weight."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import digest_bytes, digest_files, digest_json
from mindxtrain_assets.core.packs import read_stored
from mindxtrain_assets.model.encoding.shards import INDEX
from mindxtrain_assets.pipeline.context import Context
from mindxtrain_assets.pipeline.job import Outcome
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.ancestry import Learned, read_parent
from mindxtrain_assets.provenance.artifacts import CHECKPOINT, LEARNED, RECORDS
from mindxtrain_assets.provenance.receipt.authorship import is_as_made
from mindxtrain_assets.provenance.record import CacheKey, Record, read_record

TRAINING_KEY = "training_key"
_RECORD = f"{RECORDS}/{CHECKPOINT.name}.json"


def training_key(run: RunFolder, key: CacheKey) -> str:
    """The cache key, with only those parts of the shards, the plan and the parent that training reads."""
    shards, plan, origin = (
        run.record("packed_shards"),
        run.record("autotune_plan"),
        read_parent(run.of("parent")).origin,
    )
    assert shards and plan
    trees = {name: digest for name, digest in shards.files.items() if name.endswith(".tar")}
    if "train.schedule.recent_share" in key.settings:
        trees["recent rows"] = digest_json(read_json(run.of("packed_shards") / INDEX).get("recent_row_ids"))
    inputs = {
        "packed_shards": digest_json([trees, shards.cache_key.settings]),
        "autotune_plan": digest_json(
            [read_json(run.of("autotune_plan"))["execution"], plan.cache_key.external_digests]
        ),
        "parent": origin.checkpoint if origin else "",
    }
    return key.model_copy(update={"inputs": key.inputs | inputs}).digest


def _copy_weights(folder: Path, staging: Path, wanted: str) -> tuple[Record, Learned] | None:
    """A copy counts once it matches a record that is as we made it."""
    with suppress(InputError, MismatchError, FileNotFoundError, shutil.Error):
        record = read_record(folder, CHECKPOINT.name)
        if record and record.summary.get(TRAINING_KEY) == wanted and is_as_made(record):
            shutil.copytree(CHECKPOINT.under(folder), CHECKPOINT.under(staging), copy_function=shutil.copyfile)
            learned = read_stored(folder / LEARNED)
            if digest_files(staging, CHECKPOINT.path) | {LEARNED: digest_bytes(learned)} == record.files:
                return record, Learned.model_validate_json(learned)
    shutil.rmtree(CHECKPOINT.under(staging), ignore_errors=True)
    return None


def train_once(context: Context, key: CacheKey, work: Path, build: Callable[[], Outcome]) -> tuple[Outcome, bool]:
    run, staging = context.run, work / "staging"
    if context.recipe.train.import_checkpoint:
        return build(), False
    wanted = training_key(run, key)
    for path in [*run.home.glob(f"runs/[!.]*/{_RECORD}"), *run.home.glob(f"superseded/*/*/{_RECORD}")]:
        with suppress(FileNotFoundError):  # Another run, or gc, may have moved it.
            if wanted.encode() in path.read_bytes() and (found := _copy_weights(path.parent.parent, staging, wanted)):
                record, theirs = found
                prompt_ids = read_json(run.of("packed_shards") / INDEX)["prompt_ids"]
                learned = read_parent(run.of("parent")).learned.followed_by(theirs.trained, prompt_ids)
                write_json(staging / LEARNED, learned.model_dump(mode="json"))
                ran_on = {"machine": record.machine, "libraries": record.libraries}
                return Outcome(record.summary, list(record.notes), ran_on), True
    outcome = build()
    return replace(outcome, summary=outcome.summary | {TRAINING_KEY: wanted}), False
