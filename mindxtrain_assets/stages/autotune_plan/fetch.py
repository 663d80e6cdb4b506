"""What a plan depends on beyond the graph: the machine, its environment, and any plan that the recipe gives."""

from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.model.engine.plan import read_plan
from mindxtrain_assets.pipeline.context import Context, External
from mindxtrain_assets.pipeline.display import Metadata, table
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.recipe.train import MI300X_ENV


def fetch(context: Context) -> External[None]:
    digests = context.executor.machine_digests(context.recipe)
    if (env := context.recipe.train.env) != MI300X_ENV:
        digests["train.env"] = digest_json(env)
    if plan := context.recipe.autotune.use_plan:
        if not Path(plan).is_file():
            raise InputError(f"autotune.use_plan: {plan} does not exist. Make it with `mindxtrain bench`.")
        digests["the given plan"] = digest_file(Path(plan))
    return External(digests)


def describe(stored: Stored) -> Metadata:
    timings = [(timing.label, timing.median_ms, timing.iterations) for timing in read_plan(stored.path).probe_timings]
    return {"probe": table(["candidate", "median ms", "runs"], timings)} if timings else {}
