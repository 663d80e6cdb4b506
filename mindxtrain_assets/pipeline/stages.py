"""Every stage of a generation: what it reads, what it writes and which function does the work.

Raise a stage's version when the same inputs would now give other files.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mindxtrain_assets.core.hashing import digest_listing
from mindxtrain_assets.recipe.schema import Recipe, is_under

MANIFEST = "manifest.json"
RECORDS = "lineage"
LEARNED = "learned.json"


@dataclass(frozen=True)
class Stage:
    name: str
    paths: tuple[str, ...]
    """What it writes, relative to the run folder. The first is the path that its digest covers."""
    entry: str = ""
    """`module:function` below this package. Empty where a resource does the work."""
    inputs: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    """The recipe keys and sections that can change its files."""
    version: int = 1
    is_in_every_receipt: bool = True
    """False for a stage that the generations of an earlier release lack."""

    def settings(self, recipe: Recipe) -> dict[str, Any]:
        return {key: value for key, value in recipe.flat().items() if is_under(key, *self.reads)}


def digest_of_path(path: str, files: Mapping[str, str]) -> str:
    """The digest of one file or folder, from the digests of the run folder's files."""
    if path in files:
        return files[path]
    prefix = f"{path}/"
    return digest_listing({name[len(prefix) :]: files[name] for name in files if name.startswith(prefix)})


# fmt: off
STAGES = {stage.name: stage for stage in (
    Stage("recipe", ("config.snapshot.yaml",), "provenance.base_model:write_recipe"),
    Stage(
        "base_model", ("base_model.json",), "provenance.base_model:write_base_model",
        reads=("model.name", "model.revision"),
    ),
    Stage("tombstones", ("tombstones.json",), "provenance.ancestry:write_tombstones"),
    Stage(
        "parent", ("parent.json",), "provenance.ancestry:write_parent",
        inputs=("tombstones", "base_model"),
        reads=("incremental.start", "incremental.from_project", "meta.project", "train.method"),
        version=2,
    ),
    Stage(
        "dream_snapshot", ("snapshot",), "stages.dream_snapshot.build:run",
        inputs=("tombstones", "parent"),
        reads=("data.source", "data.include_evolutions", "data.fields"),
        version=4,
    ),
    # The eval tasks reach it from outside, so that `eval` with other tasks does not make a checkpoint stale.
    Stage(
        "curation", ("curation.json",), "stages.curation.build:run",
        inputs=("dream_snapshot", "tombstones"),
        reads=("data.dedupe", "data.secrets", "data.eval_overlap", "train.method.kind"),
        is_in_every_receipt=False,
    ),
    Stage(
        "corpus_tables", ("tables",),
        inputs=("dream_snapshot", "curation", "tombstones", "parent"),
        reads=(
            "data.holdout", "data.eval_split", "data.max_samples", "meta.seed", "incremental.replay_ratio",
            "incremental.max_replay_rows", "data.max_rows_per_agent",
        ),
        version=4,
    ),
    Stage(
        "dream_corpus", ("corpus",), "stages.dream_corpus.build:run",
        inputs=("dream_snapshot", "corpus_tables"),
        reads=("data.max_set_aside",),
        version=2,
    ),
    Stage(
        "packed_shards", ("shards", "dataset_manifest.json"), "stages.packed_shards.build:run",
        inputs=("dream_corpus", "base_model"),
        reads=("data.seq_len", "data.shard", "data.max_set_aside", "model.trust_remote_code", "train.method.kind"),
        version=3,
    ),
    Stage(
        "autotune_plan", ("autotune_plan.json",), "stages.autotune_plan.build:run",
        inputs=("packed_shards", "base_model"),
        reads=(
            "autotune.enabled", "autotune.budget_seconds", "autotune.max_activation_gb", "autotune.use_plan",
            "hardware.gpus", "hardware.gpu_index", "model.attn_implementation", "model.torch_dtype", "data.packing",
            "train.backend", "train.precision", "train.method", "train.batch",
            "train.gradient_checkpointing", "train.cpu_throttle.percent", "train.fsdp",
        ),
        version=2,
    ),
    Stage(
        "checkpoint", ("checkpoint", LEARNED), "stages.checkpoint.build:run",
        inputs=("packed_shards", "autotune_plan", "base_model", "parent"),
        reads=(
            "meta.seed", "train.method", "train.optimizer", "train.schedule", "train.batch", "train.env",
            "train.logging_steps", "train.import_checkpoint", "incremental.lr_scale",
        ),
        version=2,
    ),
    Stage(
        "quantized_model", ("quantized",), "stages.quantized_model.build:run",
        inputs=("checkpoint", "base_model", "dream_corpus", "autotune_plan"),
        reads=("quantize", "data.seq_len"),
        version=2,
    ),
    Stage(
        "eval_report", ("eval",), "stages.eval_report.build:run",
        inputs=(
            "checkpoint", "quantized_model", "base_model", "dream_snapshot", "dream_corpus", "packed_shards",
            "autotune_plan",
        ),
        reads=("eval.engine", "eval.harness", "eval.holdout", "data.seq_len", "meta.seed", "train.method"),
        version=3,
    ),
    Stage(
        "mei_score", ("mei",), "stages.mei_score.build:run",
        inputs=("eval_report", "checkpoint", "base_model", "packed_shards", "autotune_plan"),
        reads=("mei", "meta.seed", "eval.engine"),
        version=2,
    ),
)}
# fmt: on
