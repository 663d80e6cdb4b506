"""Whether a new generation can continue from the champion."""

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.text import some
from mindxtrain_assets.lineage.ancestry import Origin, Parent, read_parent
from mindxtrain_assets.lineage.roots import read_pin
from mindxtrain_assets.promotion.standing import Standing
from mindxtrain_assets.recipe.methods import adapter_of
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.resources.run_folder import RunFolder


def _shape(recipe: Recipe) -> list[object]:
    """Any method can go on from a checkpoint of its own shape."""
    adapter = adapter_of(recipe.train.method)
    return [adapter.r, adapter.alpha, set(adapter.target_modules)] if adapter else []


def _obstacle(champion: RunFolder, run: RunFolder, recipe: Recipe) -> str | None:
    if not champion.has_weights:
        return "gc has freed its weights"
    if not champion.learned().is_known:
        return "it was imported, so its rows are unknown"
    if read_pin(champion.of("base_model")).digest != read_pin(run.of("base_model")).digest:
        return "it has another base model"
    if _shape(champion.recipe()) != _shape(recipe):
        return "its train.method has another adapter"
    return None


def choose_parent(standing: Standing, run: RunFolder, recipe: Recipe) -> tuple[Parent, list[str]]:
    """With notes on why it is not the last promoted generation."""
    line = standing.line_of(project := standing.project_followed(recipe))
    if not line and project != recipe.meta.project:
        known = f"Choose from {some(standing.projects())}, or" if standing.line else "Promote one, or"
        raise InputError(f"incremental.from_project: {project} has promoted no generation. {known} remove the key.")
    if recipe.incremental.start == "base" or recipe.train.import_checkpoint or not line:
        return Parent(), []
    champion, notes = standing.champion(project), []
    if (last := line[-1].generation) != (champion and champion.name):
        notes.append(
            f"{last} saw a forgotten row, so training starts from {champion.name if champion else 'the base'}."
        )
    if champion is None:
        return Parent(), notes
    manifest = champion.verified()
    if obstacle := _obstacle(champion, run, recipe):
        return Parent(), [f"Training starts from the base, not from the champion {champion.name}: {obstacle}."]
    origin = Origin(generation=champion.name, manifest=champion.manifest_digest, checkpoint=manifest.blake3.checkpoint)
    return Parent(origin=origin, learned=champion.learned().handed_down(champion.name)), notes


def origin_of(run: RunFolder) -> Origin | None:
    return read_parent(run.checked("parent", "parent.json")).origin if run.record("parent") else None


def parent_checkpoint(run: RunFolder) -> str | None:
    """The folder that the generation's training starts from, once it is known to be the recorded one."""
    if (origin := origin_of(run)) is None:
        return None
    folder = RunFolder(run.home, origin.generation).of("checkpoint")
    if digest_directory(folder) != origin.checkpoint:
        raise MismatchError(
            f"{run.name} continues from {origin.generation}, whose checkpoint was changed, removed or freed by gc. "
            f"Restore {folder}, or make a new generation."
        )
    return str(folder)
