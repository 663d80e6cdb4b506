"""What a generation inherits from its project's line: weights, rows to learn again, and hold-outs."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.parsed import ROWS
from mindxtrain_assets.data.rows import Side
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.pins import locate_local
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.ancestry import Carry, Origin, Parent, read_parent
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.recipe.methods import Takes, takes_of
from mindxtrain_assets.recipe.schema import Model, Recipe


def ancestors(run: RunFolder) -> list[RunFolder]:
    """Its ancestors that are still in the home, oldest first. A younger one may have taken a deleted one's name."""
    named, chosen = (RunFolder(run.home, name) for name in run.learned().inherited), run.record("parent")
    return [
        each
        for each in named
        if chosen and each.is_sealed and (began := each.record("recipe")) and began.created_at <= chosen.created_at
    ]


def _takes(run: RunFolder) -> Takes:
    """What its method takes from a row. Its record tells sooner than its recipe, which counts in a long line."""
    record = run.record("checkpoint")
    takes = record and takes_of(record.cache_key.settings.get("train.method.kind"))
    return takes or run.recipe().train.method.takes


def last_of_each_method(run: RunFolder) -> list[RunFolder]:
    """The newest of it and its ancestors for each method, which stands for that method's source and hold-out.

    Methods that take the same from a row count as one: lora and full, dpo and orpo.
    """
    return list({_takes(each): each for each in [*ancestors(run), run]}.values())


def check_base(champion: RunFolder, model: Model | None = None) -> None:
    """Raises if the champion's base has changed or gone. `model` may name the folder that it has moved to."""
    pin = read_pin(champion.of("base_model"))
    try:
        if pin.revision is None:
            locate_local(model or champion.recipe().model, pin)
        else:
            Hub().locate(champion.recipe().model, pin)
    except (InputError, MismatchError) as error:
        raise type(error)(
            f"The champion {champion.name} cannot be loaded. {error}\nTo go on with another base, set "
            "incremental.start=relearn, which trains the champion's rows again, and then `promote --force`."
        ) from None


def check_local_base(champion: RunFolder, model: Model | None = None) -> None:
    """As `check_base`, for commands that download no weights."""
    if read_pin(champion.of("base_model")).revision is None:
        check_base(champion, model)


def check_champion(home: Path, recipe: Recipe) -> str:
    """Names the champion for `doctor`, and raises if a run of the recipe could not be compared with it."""
    registry = Registry(home).read()
    if (champion := registry.champion(_project_followed(registry, recipe))) is None:
        return f"the base model, as {recipe.meta.project} has no other"
    if recipe.incremental.start == "champion":
        check_local_base(champion, recipe.model)
    return champion.name


def _project_followed(registry: Registry, recipe: Recipe) -> str:
    project = registry.project_followed(recipe)
    if project != recipe.meta.project and not registry.line_of(project):
        known = f"Choose from {some(registry.projects())}, or" if registry.line else "Promote one, or"
        raise InputError(f"incremental.from_project: {project} has promoted no generation. {known} remove the key.")
    return project


def _shape(recipe: Recipe) -> list[object]:
    adapter = recipe.train.method.trained_adapter
    return [adapter.r, adapter.alpha, set(adapter.target_modules)] if adapter else []


def _obstacle(champion: RunFolder, run: RunFolder, recipe: Recipe) -> str | None:
    theirs = champion.recipe()
    if recipe.incremental.start == "relearn":
        return "incremental.start is relearn"
    if read_pin(champion.of("base_model")).digest != read_pin(run.of("base_model")).digest:
        check_base(champion)
        return "it has another base model"
    if not champion.has_weights:
        return "gc has freed its weights"
    if not champion.learned().is_known:
        return "it was imported, so its rows are unknown"
    if theirs.train.method.kind == recipe.train.method.kind and _shape(theirs) != _shape(recipe):
        return "its train.method has another adapter"
    return None


def _new_to_method(champion: RunFolder, recipe: Recipe) -> set[str]:
    line = [*ancestors(champion), champion]
    others = [each for each in line if _takes(each) != recipe.train.method.takes]
    new = {row for each in others for row in each.learned().trained}
    return new and new - {row for each in line if each not in others for row in each.learned().trained}


def _carry(givers: list[RunFolder], start: Parent, to_replay: set[str], tombstones: set[str]) -> Carry | None:
    """What the givers learned and the starting weights lack would be lost with the files that rotate away."""
    lacking = {row for giver in givers for row in giver.learned().row_ids} - start.learned.row_ids
    if not (rows := (lacking | to_replay) - tombstones):
        return None
    return Carry(
        generations=tuple(dict.fromkeys(each.name for giver in givers for each in [*ancestors(giver), giver])),
        row_ids=tuple(sorted(rows)),
        held_out_of=tuple(each.name for each in last_of_each_method(givers[-1])) if lacking else (),
    )


def choose_parent(registry: Registry, run: RunFolder, recipe: Recipe) -> tuple[Parent, list[str]]:
    """Chooses what a generation starts from, with notes on why that is not the last promoted one."""
    line = registry.line_of(project := _project_followed(registry, recipe))
    if recipe.incremental.start == "base" or recipe.train.import_checkpoint or not line:
        return Parent(), []
    champion, last = registry.champion(project), registry.promoted(line[-1])
    start, notes, to_replay = Parent(), [], set[str]()
    if last != champion:
        instead = champion.name if champion else "the base"
        notes.append(f"{line[-1].generation} saw a forgotten row, so training starts from {instead}.")
    if champion:
        checkpoint = champion.verified().blake3.checkpoint
        if obstacle := _obstacle(champion, run, recipe):
            notes = [f"Training starts from the base, not from the champion {champion.name}: {obstacle}."]
        else:
            learned, new = champion.learned().handed_down(champion.name), _new_to_method(champion, recipe)
            origin = Origin(generation=champion.name, manifest=champion.manifest_digest, checkpoint=checkpoint)
            start = Parent(origin=origin, learned=learned, new_to_method=tuple(sorted(new)))
            if champion.recipe().train.method.takes != recipe.train.method.takes:
                # Back to an earlier method, perhaps with other files.
                to_replay = learned.row_ids - new
    givers = [each for each in dict.fromkeys([champion, last]) if each]
    return start.model_copy(update={"carry": _carry(givers, start, to_replay, registry.tombstones)}), notes


def carried_from(run: RunFolder) -> dict[str, Path]:
    """The folders that its carried rows are read from, once they are known to be unchanged."""
    carry = read_parent(run.checked("parent", "parent.json")).carry
    givers = [giver for name in (carry.generations if carry else ()) if (giver := RunFolder(run.home, name)).is_sealed]
    return {giver.name: stored_rows(giver, "train", "holdout") for giver in givers}


def held_out_of(run: RunFolder, champion: RunFolder | None) -> list[Path]:
    """The folders whose hold-outs the gate draws on, oldest first: its own, and one for each method of the champion."""
    runs = {run, *(last_of_each_method(champion) if champion else ())}
    oldest_first = sorted(runs, key=lambda each: read_json(each.path / MANIFEST)["created_at"])
    return [stored_rows(each, "holdout") for each in oldest_first]


def stored_rows(run: RunFolder, *sides: Side) -> Path:
    """The generation's folder, once its list of rows and these sides of its corpus are known to be unchanged."""
    run.checked("dream_snapshot", f"snapshot/{ROWS}")
    for side in sides:
        run.checked("dream_corpus", f"corpus/{side}.jsonl")
    return run.path


def origin_of(run: RunFolder) -> Origin | None:
    return read_parent(run.checked("parent", "parent.json")).origin if run.record("parent") else None


def parent_checkpoint(run: RunFolder) -> Path | None:
    """The folder that the generation's training starts from, once it is known to be the recorded one."""
    if (origin := origin_of(run)) is None:
        return None
    folder = RunFolder(run.home, origin.generation).of("checkpoint")
    if digest_directory(folder) != origin.checkpoint:
        raise MismatchError(
            f"{run.name} continues from {origin.generation}, whose checkpoint was changed, removed or freed by gc. "
            f"Restore {folder}, or make a new generation."
        )
    return folder
