"""The date that a chat template prints. It is an input of each stage that renders chats, and of no other model's."""

from datetime import date
from pathlib import Path

from mindxtrain_assets.model.encoding.tokenizers import prints_the_date
from mindxtrain_assets.pipeline.hub import HubResource
from mindxtrain_assets.pipeline.job import DATE
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.recipe.schema import Recipe


def _is_dated(run: RunFolder, recipe: Recipe, hub: HubResource) -> bool:
    pin, imported = read_pin(run.of("base_model")), recipe.train.import_checkpoint
    # Locating hashes every weight, which a stage that is reused should not wait for.
    if pin.revision:
        base = hub.folder(recipe.model, pin.revision)
    else:
        base = Path(pin.name) if Path(pin.name).is_dir() else hub.locate(recipe.model, pin)
    return prints_the_date(base) or bool(imported and prints_the_date(Path(imported)))


def date_input(run: RunFolder, asset: str, recipe: Recipe, hub: HubResource) -> dict[str, str]:
    """The day on which the generation first tokenized its rows. It keeps that day, whenever it goes on."""
    shards = run.record("packed_shards")
    recorded = shards.cause.outside.get(DATE) if shards else None
    if asset == "packed_shards" and not run.is_sealed and run.record("base_model"):
        return {DATE: recorded or date.today().isoformat()} if _is_dated(run, recipe, hub) else {}
    return {DATE: recorded} if recorded else {}
