"""The stages of a generation in the order of the graph: ours, and those that a recipe adds."""

from dataclasses import replace

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.packs import PACKED
from mindxtrain_assets.core.text import some, suggest
from mindxtrain_assets.core.user_code import load_users
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.artifacts import PROMOTION, RECORDS
from mindxtrain_assets.provenance.receipt.signature import AMENDMENTS
from mindxtrain_assets.provenance.receipt.verify import UNHASHED
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE
from mindxtrain_assets.recipe.applicability import DEFAULTS
from mindxtrain_assets.recipe.schema import Recipe, is_under
from mindxtrain_assets.stages import (
    autotune_plan,
    base_model,
    checkpoint,
    corpus_tables,
    curation,
    dream_corpus,
    dream_snapshot,
    eval_report,
    gate,
    manifest,
    mei_score,
    packed_shards,
    parent,
    quantized_model,
    recipe,
    tombstones,
)

_BEFORE_THE_MANIFEST = (
    recipe.STAGE,
    base_model.STAGE,
    tombstones.STAGE,
    parent.STAGE,
    dream_snapshot.STAGE,
    curation.STAGE,
    corpus_tables.STAGE,
    dream_corpus.STAGE,
    packed_shards.STAGE,
    autotune_plan.STAGE,
    checkpoint.STAGE,
    quantized_model.STAGE,
    eval_report.STAGE,
    mei_score.STAGE,
)


def _all_with(users: list[Stage]) -> dict[str, Stage]:
    recorded = [*_BEFORE_THE_MANIFEST, *users]
    sealing = replace(manifest.STAGE, inputs=tuple(stage.output for stage in recorded))
    return {stage.name: stage for stage in (*recorded, sealing, gate.STAGE)}


STAGES = _all_with([])


def _fault_of(stage: Stage, earlier: list[Stage], keys: list[str]) -> str | None:
    others = [PROMOTION, *(each.output for each in [*STAGES.values(), *earlier])]
    taken = {RECORDS, AMENDMENTS, PACKED, SIGNATURE, *UNHASHED, *(path for other in others for path in other.paths)}
    readable = [each.output for each in earlier]
    if stage.name in {other.name for other in others} or stage.name.startswith(("stg_", "int_", "corpus_", "row_")):
        return f"the name {stage.name} is taken, or kept for the dbt models. Choose another"
    if paths := sorted(taken.intersection(stage.output.paths)):
        return f"{some(paths)} is taken in the run folder. Choose another path"
    if unknown := [getattr(each, "name", repr(each)) for each in stage.inputs if each not in readable]:
        return f"its input {some(unknown)} is not the Artifact of a stage before it and before the manifest"
    for key in (*stage.settings, *stage.unkeyed_settings):
        if not any(is_under(known, key) for known in keys):
            return f"the recipe has no key {key}.{suggest(key, keys)} Check its settings"
    return None


def stages_of(chosen: Recipe) -> dict[str, Stage]:
    """Imports the code that the recipe's `stages` names."""
    users: list[Stage] = []
    for reference in chosen.stages:
        if not isinstance(stage := load_users(reference, "stages"), Stage):
            raise InputError(f"stages: {reference} is not a mindxtrain_assets.Stage. Name the declaration.")
        if fault := _fault_of(stage, [*_BEFORE_THE_MANIFEST, *users], [*chosen.flat(), *DEFAULTS]):
            raise InputError(f"stages: {reference}: {fault}.")
        load_users(stage.run, f"stages: {reference}: run")
        users.append(replace(stage, declared_at=reference))
    return _all_with(users)
