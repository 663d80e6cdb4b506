"""Puts one model's assets, jobs, sensor and resources together."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dagster import Definitions, define_asset_job, in_process_executor

from mindxtrain_assets.core import extras
from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.home import home as default_home
from mindxtrain_assets.core.home import make_private
from mindxtrain_assets.core.text import is_on
from mindxtrain_assets.graph.action_jobs import action_job
from mindxtrain_assets.graph.assets import stage_asset
from mindxtrain_assets.graph.audit_jobs import upkeep_jobs, verify_job, verify_schedule
from mindxtrain_assets.graph.dbt_assets import dbt_asset
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.graph.recipe_asset import recipe_asset
from mindxtrain_assets.graph.release_assets import PROMOTE_JOB, champion_jobs, release_asset
from mindxtrain_assets.graph.sensor import dreams_sensor
from mindxtrain_assets.graph.standing import champion_asset, refresh_job, standing_sensor
from mindxtrain_assets.provenance.artifacts import CORPUS_TABLES, PROMOTION, RECIPE, VERDICT
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, override_texts
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.release.actions import publish, serve, stop_serving
from mindxtrain_assets.resources.executor import ExecutorResource
from mindxtrain_assets.resources.services import Service, services_with
from mindxtrain_assets.resources.store import StoreResource
from mindxtrain_assets.stages.catalog import STAGES, stages_of

JOB = "generation"
PathLike = str | os.PathLike[str]
_RICHER_ASSETS = {RECIPE: recipe_asset, CORPUS_TABLES: dbt_asset}
"""The one takes run config, and the other shows its dbt models."""
_HOW_TO = """\
From dreams to a verified model. Press **Materialize all**, add a partition to name the generation, and select it.
Without config it uses {default}. To choose otherwise, open **Config** and add:

```yaml
ops:
  {op}:
    config:
      recipe: quickstart  # or a file
      data: data/memory
      overrides: [data.max_samples=320]
```
"""
_HOW_TO_PROMOTE = """\
Compares a finished generation with the champion, and promotes it if it is better. To promote it whatever the
verdict, add the config `ops: {{{op}: {{config: {{force: true, reason: why}}}}}}`.
"""


def build_defs(
    recipe: PathLike = DEFAULT_RECIPE,
    name: str | None = None,
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    watch: PathLike | None = None,
    home: PathLike | None = None,
    cluster: PathLike | None = None,
    services: Sequence[Service] = (),
) -> Definitions:
    """The Dagster definitions of one model, to merge into your own.

    recipe: a file or a built-in name; what a generation uses unless its run config names another.
    name: prefixes the asset keys, jobs, sensor and partitions, and gives the model a home and champion of its own.
    overrides: changes to the recipe, as {"dotted.key": value} or ["dotted.key=value"].
    watch: a folder of dreams for the sensor, which stays off without one.
    home: where everything is kept. By default MINDXTRAIN_HOME, or with a name its `models/<name>`.
    cluster: a cluster file, to run the GPU stages in pods.
    services: resources in place of the usual ones, such as `WebhookResource(url=EnvVar("TEAM_HOOK"))`.
    """
    file = Path(recipe).expanduser()
    watched = str(Path(watch).expanduser().absolute()) if watch else ""
    target = Target(watched, str(file.absolute() if file.is_file() else recipe), override_texts(overrides))
    root = Path(home).expanduser().absolute() if home else default_home()
    namespace = Namespace(
        name, root / "models" / name if name and not home else root, target, stages_of(target.recipe())
    )
    return definitions_of(namespace, Path(cluster) if cluster else None, root, services)


def namespace_from_environment(home: Path) -> Namespace:
    """With the recipe and the watched folder that `ui` or `watch` were given."""
    target, stages = Target.from_environment(), STAGES
    with suppress(MindxtrainError, OSError):  # Each run and tick says what is wrong with the recipe.
        stages = stages_of(target.recipe())
    return Namespace(None, home, target, stages)


def definitions_of(
    namespace: Namespace,
    cluster_file: Path | None = None,
    shares_slots_with: Path | None = None,
    services: Sequence[Service] = (),
) -> Definitions:
    """They set no executor, logger or resource that a host project may have too."""
    make_private(namespace.home)
    assets = [_RICHER_ASSETS.get(stage.output, stage_asset)(namespace, stage) for stage in namespace.stages.values()]
    assets.append(release_asset(namespace))
    # A process for each step would import Dagster and PyTorch each time.
    asset_job = partial(define_asset_job, executor_def=in_process_executor, run_tags=namespace.run_tags)
    keys, deciding = [key for asset in assets for key in asset.keys], [VERDICT.name, PROMOTION.name]
    default = f"the default recipe{' on the watched folder' if namespace.target.path else ' with its own data'}"
    how_to = _HOW_TO.format(op=namespace.op_name(RECIPE.name), default=default)
    generation = asset_job(namespace.named(JOB), keys, description=how_to)
    promote = asset_job(
        namespace.named(PROMOTE_JOB),
        list(map(namespace.key, deciding)),
        description=_HOW_TO_PROMOTE.format(op=namespace.op_name(PROMOTION.name)),
    )
    jobs = [*champion_jobs(namespace), *(action_job(namespace, each) for each in (serve, stop_serving, publish))]
    jobs += [verify := verify_job(namespace), refresh := refresh_job(namespace, assets), *upkeep_jobs(namespace)]
    if is_on(extras.SHOWN):
        from mindxtrain_assets.graph.extra_jobs import extra_jobs

        jobs += extra_jobs(namespace)
    resources = {
        "store": StoreResource(home=str(namespace.home), slots_home=str(shares_slots_with or namespace.home)),
        "executor": ExecutorResource.from_environment(cluster_file),
        **services_with(services),
    }
    return Definitions(
        assets=[*assets, champion_asset(namespace)],
        jobs=[generation, promote, *jobs],
        sensors=[dreams_sensor(namespace, generation.name), standing_sensor(namespace, assets, refresh.name)],
        schedules=[verify_schedule(namespace, verify)],
        resources={namespace.resource_key(plain): resource for plain, resource in resources.items()},
    )
