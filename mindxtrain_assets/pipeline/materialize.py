"""From a stage's declaration to its artifact: fetch, work out the cache key, store, check and describe."""

from pathlib import Path
from typing import Any, cast

from mindxtrain_assets.core.text import duration, some
from mindxtrain_assets.core.user_code import code_digests, resolve
from mindxtrain_assets.pipeline.context import Context, External, Materialized
from mindxtrain_assets.pipeline.display import Metadata, code, table
from mindxtrain_assets.pipeline.job import Outcome
from mindxtrain_assets.pipeline.stage import Stage, Stored
from mindxtrain_assets.pipeline.store import current, store
from mindxtrain_assets.pipeline.ui_words import in_ui_words
from mindxtrain_assets.provenance.record import TEMPLATE_DATE, CacheKey, Record
from mindxtrain_assets.recipe.schema import differing_keys


def _fetch(context: Context, inputs: list[Record]) -> External[Any]:
    """A generation keeps the date with which it first rendered its rows, so that passes from stage to stage."""
    stage = context.stage
    fetched: External[Any] = resolve(stage.fetch)(context) if stage.fetch else External({})
    digests = {name: day for r in inputs for name, day in r.cache_key.external_digests.items() if name == TEMPLATE_DATE}
    if stage.declared_at:
        digests |= code_digests((stage.declared_at, stage.run), "stages")
    return External(fetched.digests | digests, fetched.load)


def _as_finished(context: Context) -> Record:
    """The recipe asset refuses other settings. Versions are not compared: a later release leaves it as it is."""
    stage, run = context.stage, context.run
    record = run.require(stage.name)
    if stage.fetches_when_finished:
        inputs = list(filter(None, map(run.record, record.cache_key.inputs)))
        if changed := differing_keys(record.cache_key.external_digests, _fetch(context, inputs).digests):
            raise run.refusal(some(changed))
    return record


def _stored(context: Context) -> tuple[Record, bool]:
    stage, run = context.stage, context.run
    inputs = {source.name: current(run, source.name, context.recipe, context.stages) for source in stage.inputs}
    external = _fetch(context, list(inputs.values()))
    key = CacheKey(
        asset=stage.name,
        stage_version=stage.version,
        settings=stage.settings_in(context.recipe),
        inputs={name: record.digest for name, record in inputs.items()},
        external_digests=external.digests,
    )
    load, is_spared = external.load or (lambda: None), False

    def build(work: Path) -> Outcome:
        nonlocal is_spared
        if stage.reuse is None:
            return context.execute(key, work, load())
        outcome, is_spared = resolve(stage.reuse)(context, key, work, lambda: context.execute(key, work, load()))
        return cast(Outcome, outcome)

    record, reused = store(run, stage.output, key, build, context.log)
    return record, reused or is_spared


def _describe(stage: Stage, stored: Stored) -> Metadata:
    record = stored.record
    shown: Metadata = resolve(stage.describe)(stored) if stage.describe else {}
    shown |= {key.replace("_", " "): v for key, v in record.summary.items() if isinstance(v, str | int | float)}
    shown |= {f"pod {key}".replace("_", " "): str(v) for key, v in record.summary.get("pod", {}).items()}
    if record.notes:
        shown["notes"] = code(in_ui_words("\n".join(record.notes)), most=5000)
    if record.cache_key.inputs:
        shown["made from"] = table(["asset", "BLAKE3"], record.cache_key.inputs.items())
    return shown | {"blake3": record.digest, "path": stored.path, "seconds to build": record.seconds}


def materialize(context: Context) -> Materialized:
    stage, run = context.stage, context.run
    if run.is_sealed and run.record(stage.name) is None:
        return Materialized(None, True, {"notes": f"The release that made it had no {stage.name}."})
    record, reused = (_as_finished(context), True) if run.is_sealed else _stored(context)
    for note in record.notes:
        context.warn(note)
    context.log("reused" if reused else f"done in {duration(record.seconds)}")
    stored = Stored(run, record)
    checks = {check.name: result for check in stage.checks if check.judge and (result := check.judge(stored))}
    return Materialized(record.digest, reused, _describe(stage, stored), checks)
