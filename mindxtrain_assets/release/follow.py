"""Keeps serving and publishing in step with the champion."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mindxtrain_assets.core.errors import MindxtrainError, StageError
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.signing.ledger import Entry
from mindxtrain_assets.release import serve
from mindxtrain_assets.release.candidate import ReleaseCandidate, at, base_of
from mindxtrain_assets.release.publish import publish
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.targets import target_named


def _each(what: str, steps: dict[str, Callable[[], object]], earlier_faults: Sequence[str] = ()) -> None:
    """One failure does not keep the others from being tried."""
    faults = list(earlier_faults)
    for name, step in steps.items():
        try:
            step()
        except MindxtrainError as error:
            faults.append(f"{name} failed: {error}")
    if faults:
        raise StageError("\n".join([f"{what} stands, but", *faults]))


def _replace(home: Path, earlier: list[Entry], candidate: ReleaseCandidate, options: Options, log: Log) -> None:
    """A tag that was named after its generation is not replaced by the next, so it is removed."""
    facts = serve.serve(candidate, options, log)
    log(f"{candidate.name} is served as {facts['model']} at {facts['url']}")
    for entry in earlier:
        if Registry(home).read().served.get(entry.details["place"]) == entry:
            serve.end(home, entry)


def after_promotion(run: RunFolder, log: Log) -> None:
    """Does what the recipe asks and is not done yet, so promoting again finishes what failed."""
    recipe, home = run.recipe(), run.home
    registry = Registry(home).read()
    steps: dict[str, Callable[[], object]] = {}

    def serve_it() -> None:
        options = Options(to=recipe.serve.on_promotion or "local")
        candidate = serve.choose(home, run.path, recipe, options)
        promotions = (entry for entry in registry.entries if entry.kind == "promotion")
        champions = {each.generation for each in promotions if registry.project_of(each) == recipe.meta.project}
        earlier = [
            e
            for e in registry.served.values()
            if e.generation in champions
            and e.details["options"]["to"] == options.to
            and not e.details.get("is_derived")
        ]
        _replace(home, [] if target_named(options.to).is_launched else earlier, candidate, options, log)

    def publish_it() -> None:
        result = publish(at(home, run.of("checkpoint")), log)
        log(f"{run.name} is published: {result['hf_repo_id']} {result['lighthouse_cid']}".rstrip(": "))

    own = [entry for entry in registry.served.values() if entry.generation == run.name and serve.is_up(entry)]
    if recipe.serve.on_promotion and not any(e.details["options"]["to"] == recipe.serve.on_promotion for e in own):
        steps["serving it"] = serve_it
    done = (
        e.details
        for e in registry.entries
        if e.kind == "publish" and not e.details["failed"] and "folder" not in e.details
    )
    if (
        recipe.publish.enabled
        and recipe.publish.on_promotion
        and all(d["manifest"] != run.manifest_digest for d in done)
    ):
        steps["publishing it"] = publish_it
    _each(f"The promotion of {run.name}", steps)


def _take_back(home: Path, entry: Entry, champion: str | None, log: Log, base_from: str | None = None) -> None:
    """With the same port, tag and arguments. What was rolled back is stopped even if nothing can take its place."""
    try:
        options, source = serve.options_of(entry), RunFolder(home, champion or base_from or str(entry.generation))
        recipe = serve.recipe_as_served(source, entry)
        candidate = at(home, source.of("checkpoint"), recipe) if champion else base_of(source, recipe)
        _replace(home, [entry], candidate, options, log)
    except MindxtrainError as error:
        if (now := Registry(home).read().served.get(entry.details["place"])) and now.generation == entry.generation:
            serve.end(home, now)
        raise MindxtrainError(f"{error}\nNothing is served there now. Run `mindxtrain serve`.") from None


def after_rollback(home: Path, rollback: Entry, log: Log) -> None:
    registry = Registry(home).read()
    before = Registry(home).read(until=rollback.number)
    dropped = {entry.generation for entry in before.line} - {entry.generation for entry in registry.line}
    affected = [entry for entry in registry.served.values() if entry.generation in dropped and serve.is_up(entry)]
    affected = [entry for entry in affected if not entry.details.get("is_derived")]
    steps: dict[str, Callable[[], object]] = {
        f"serving on {entry.details['place']}": partial(_take_back, home, entry, rollback.generation, log)
        for entry in affected
    }
    _each("The rollback", steps)


def _stand_in(registry: Registry, entry: Entry, log: Log) -> None:
    """The clean champion of the project that was served there, or else that project's base model."""
    runs = generations_in(registry.home)
    project = entry.details.get("project") or RunFolder(registry.home, str(entry.generation)).recipe().meta.project
    own = [run.name for run in runs if run.record("base_model") and run.recipe().meta.project == project]
    if not own:
        raise MindxtrainError(f"This home has no model of {project}. Nothing is served there now.")
    champion = registry.champion(project)
    _take_back(
        registry.home,
        entry,
        champion.name if champion else None,
        log,
        entry.generation if entry.generation in own else own[-1],
    )


def replace_tainted(home: Path, log: Log) -> None:
    """Ends every server and tag that answers with a tainted model. Only then are clean ones started in their places."""
    faults, ended = [], []
    with serve.locked(home):
        for entry in Registry(home).read().served_tainted():
            was_up, name = serve.is_up(entry), entry.generation or "the base model"
            try:
                serve.end(home, entry)
            except MindxtrainError as error:
                faults.append(f"{name} may still answer on {entry.details['place']}: {error}")
                continue
            if was_up:
                log(f"{name} learned a forgotten row, and is no longer served on {entry.details['place']}")
                ended += [] if entry.details.get("is_derived") else [entry]
        registry = Registry(home).read()
        steps: dict[str, Callable[[], object]] = {
            f"serving on {entry.details['place']}": partial(_stand_in, registry, entry, log) for entry in ended
        }
        _each("The tombstone", steps, faults)
