"""Two models inside a Dagster project that has assets, resources, an executor and runs of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

import mindxtrain_assets as mx
from mindxtrain_assets.resources import liveness
from tests.fleet import write_day, write_recipe
from tests.support import REPOSITORY


@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-01-01"), required_resource_keys={"dbt", "store"})
def orders():
    pass


@dg.asset
def checkpoint():
    """It has the name of one of ours."""


HOST = dg.Definitions(
    assets=[orders],
    jobs=[dg.define_asset_job("nightly", [orders])],
    resources={"dbt": object(), "store": object(), "executor": object()},
    executor=dg.multiprocess_executor,
)


@pytest.fixture
def project(tmp_path, model_dir, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_HOME", str(tmp_path / "home"))
    recipe, dreams = write_recipe(tmp_path / "recipe.yaml", model_dir), write_day(tmp_path / "dreams", 1)
    models = [mx.build_defs(recipe, name, watch=dreams) for name in ("sales", "support")]
    defs = dg.Definitions.merge(HOST, dg.Definitions(assets=[checkpoint]), *models)
    dg.Definitions.validate_loadable(defs)
    with dg.instance_for_test() as instance:
        yield defs, instance


def tick(defs, instance, name, cursor=None):
    with dg.build_sensor_context(cursor=cursor, definitions=defs, instance_ref=instance.get_ref()) as context:
        return defs.resolve_sensor_def(name).evaluate_tick(context)


def test_the_released_names_are_the_default_and_merge_too(tmp_path):
    defs = dg.Definitions.merge(HOST, mx.build_defs(home=tmp_path))
    dg.Definitions.validate_loadable(defs)
    keys = defs.resolve_job_def("generation").asset_layer.executable_asset_keys
    assert dg.AssetKey("checkpoint") in keys and orders.key not in keys


@pytest.mark.slow
def test_each_model_trains_and_promotes_alone_and_the_host_s_runs_are_left_alone(project, tmp_path, monkeypatch):
    defs, instance = project
    monkeypatch.setattr(liveness, "SILENT_SECONDS", 0)
    tags = {"dagster/partition": "2026-01-02"}
    hosts = instance.add_run(dg.DagsterRun("nightly", status=dg.DagsterRunStatus.STARTED, tags=tags))

    ticked = tick(defs, instance, "sales_dreams")
    ticked = ticked if ticked.run_requests else tick(defs, instance, "sales_dreams", ticked.cursor)
    (request,), (added,) = ticked.run_requests, ticked.dynamic_partitions_requests
    instance.add_dynamic_partitions(added.partitions_def_name, added.partition_keys)
    job = defs.resolve_job_def("sales_generation")
    result = job.execute_in_process(request.run_config, instance, request.partition_key, tags=request.tags)

    made = {event.asset_key.path[0] for event in result.get_asset_materialization_events()}
    assert made == {"sales"} and instance.get_dynamic_partitions("support_generation") == []
    homes = tmp_path / "home" / "models"
    assert mx.open_generation(home=homes / "sales").name == request.partition_key
    assert mx.list_generations(home=homes / "support") == mx.list_generations() == []
    assert instance.get_run_by_id(hosts.run_id).status == dg.DagsterRunStatus.STARTED


@pytest.mark.slow
@pytest.mark.longest
def test_the_component_works_in_a_dg_project_under_its_executor(tmp_path, model_dir):
    folder = tmp_path / "src" / "shop" / "defs"
    (folder / "sales").mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "shop"\n[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "shop"\n'
    )
    (folder.parent / "definitions.py").write_text(
        "from pathlib import Path\nimport dagster as dg\n"
        "defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)\n"
    )
    (folder / "orders.py").write_text(
        "from dagster import *\n@asset(partitions_def=DailyPartitionsDefinition('2026-01-01'))\ndef orders(): ...\n"
    )
    write_recipe(folder / "sales" / "recipe.yaml", model_dir)
    attributes = {"recipe": "recipe.yaml", "name": "sales", "overrides": ["train.schedule.epochs=1"]}
    component = {"type": "mindxtrain_assets.ModelComponent", "attributes": attributes}
    (folder / "sales" / "defs.yaml").write_text(yaml.safe_dump(component))
    (history := tmp_path / "dagster").mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [tmp_path / "src", REPOSITORY])),
        "MINDXTRAIN_HOME": str(tmp_path / "home"),
        "DAGSTER_HOME": str(history),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }

    def run_dg(*arguments):
        program = Path(sys.executable).with_name("dg")
        done = subprocess.run([program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "mindxtrain_assets.ModelComponent" in run_dg("list", "components", "--json")
    listed = json.loads(run_dg("list", "defs", "--json"))
    assert "sales/manifest" in str(listed["assets"]) and "orders" in str(listed["assets"])
    with dg.DagsterInstance.from_config(str(history)) as instance:
        instance.add_dynamic_partitions("sales_generation", ["first"])
    run_dg("launch", "--assets", "sales/recipe,sales/base_model,sales/tombstones", "--partition", "first")
    run_dg("launch", "--job", "sales_generation", "--partition", "first")
    assert mx.open_generation("first", home=tmp_path / "home" / "models" / "sales").verify()["run_id"] == "first"
