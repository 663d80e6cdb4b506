"""The date that a chat template prints. It is an input of the stages that render chats with such a template."""

from datetime import date
from pathlib import Path

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.model.encoding.shards import INDEX
from mindxtrain_assets.model.encoding.tokenizers import prints_the_date
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, Page
from mindxtrain_assets.pipeline.row_display import show_funnel, show_set_aside
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import TEMPLATE_DATE


def _is_dated(context: Context) -> bool:
    model, imported = context.recipe.model, context.recipe.train.import_checkpoint
    pin = read_pin(context.run.of("base_model"))
    # Locating hashes every weight, which a stage that is reused should not wait for.
    if pin.revision:
        base = context.hub.folder(model, pin.revision)
    else:
        base = Path(pin.name) if Path(pin.name).is_dir() else context.hub.locate(model, pin)
    return prints_the_date(base) or bool(imported and prints_the_date(Path(imported)))


def fetch(context: Context) -> External[None]:
    """The day on which the generation first tokenized its rows. It keeps that day, whenever it goes on."""
    earlier = context.run.record(context.stage.name)
    day = earlier.cache_key.external_digests.get(TEMPLATE_DATE) if earlier else None
    if not context.run.is_sealed:
        day = (day or date.today().isoformat()) if _is_dated(context) else None
    return External({TEMPLATE_DATE: day} if day else {})


def describe(stored: Stored) -> Metadata:
    summary = stored.summary
    saving: Metadata = {"tokens per tree token": round(summary["tokens"] / summary["tree_tokens"], 2)}
    saving |= {"answers that look wrong": Page("rows")} if summary.get("doubted_answers") else {}
    return show_funnel(summary) | show_set_aside(read_json(stored.path / INDEX)["set_aside"], "cause") | saving
