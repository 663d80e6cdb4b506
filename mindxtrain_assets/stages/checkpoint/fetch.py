"""What training takes from beyond the graph: the parent's weights, reward functions, or a checkpoint to import."""

from pathlib import Path

from mindxtrain_assets.clients.trackers import check_tracker
from mindxtrain_assets.core.errors import GateError, InputError
from mindxtrain_assets.core.hashing import digest_directory, digest_files
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.text import some
from mindxtrain_assets.metrics.rewards import reward_digests
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, line_chart
from mindxtrain_assets.pipeline.parentage import parent_checkpoint
from mindxtrain_assets.pipeline.readiness import check_rewards, check_trains_here
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.provenance.signing.tombstones import kept_for


class Start(Frozen):
    parent_checkpoint: Path | None = None


def preflight(context: Context) -> None:
    check_rewards(context.recipe)
    for name in context.recipe.train.report_to:
        check_tracker(name)
    if not (context.executor.uses_pods or context.recipe.train.import_checkpoint):
        check_trains_here(context.recipe)


def preflight_model(context: Context, pin: BaseModelPin) -> None:
    _refuse_tainted_weights(context, pin)
    if context.recipe.model.trust_remote_code:
        from mindxtrain_assets.model.engine.loading import check_own_code

        check_own_code(context.hub.locate(context.recipe.model, pin))


def _refuse_tainted_weights(context: Context, pin: BaseModelPin) -> None:
    if not (kept := kept_for(context.run.home)).weights:
        return
    imported = digest_files(Path(folder)) if (folder := context.recipe.train.import_checkpoint) else {}
    for key, files in {"model.name": pin.files, "train.import_checkpoint": imported}.items():
        if rows := kept.taint_of(set(files.values())):
            raise GateError(f"{key}: these weights learned the forgotten row {some(rows)}. Start from a clean model.")


def fetch(context: Context) -> External[Start]:
    if not (folder := context.recipe.train.import_checkpoint):
        digests = reward_digests(context.recipe.train.method)
    elif any(Path(folder, name).is_file() for name in ("adapter_config.json", "config.json")):
        digests = {"the imported checkpoint": digest_directory(Path(folder))}
    else:
        raise InputError(f"{folder} holds neither adapter_config.json nor config.json. Give a checkpoint folder.")
    return External(digests, lambda: Start(parent_checkpoint=parent_checkpoint(context.run)))


def describe(stored: Stored) -> Metadata:
    curve = [(point["step"], point["loss"]) for point in stored.summary.get("curve", ())]
    return {"loss curve": line_chart(curve, "training loss"), "last loss": curve[-1][1]} if curve else {}
