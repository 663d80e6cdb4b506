import pytest

from mindxtrain_assets.pipeline.speeds import Speed, recalled_speed, remember_speed
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.registry.workload import workload
from tests.support import Program


def test_a_dry_run_estimates_what_it_can_and_stores_nothing(tmp_path, recipe_file):
    def estimates(*more):
        return cli("run", recipe_file, "--dry-run", "--json", *more).json["estimates"]

    cli = Program(tmp_path / "home")
    unprobed = estimates("--price", 2)
    assert [name for name, each in unprobed.items() if each["value"]] == ["memory", "disk"]
    assert "--until autotune_plan" in unprobed["time"]["rests_on"] and not any(tmp_path.rglob("*"))
    remember_speed(
        cli.home / "cache", load_recipe(recipe_file), Speed(tokens_per_s=1, measured_on="x", pack_tokens=512)
    )
    once, more = estimates("--price", 120), estimates("--set", "train.schedule.epochs=20")
    assert once["cost"]["value"] == pytest.approx(2 * once["time"]["value"]) and more["cost"]["value"] is None
    assert more["time"]["value"] > once["time"]["value"] and cli("run", recipe_file, "--price", 1).code == 2


def test_the_workload_is_near_what_a_run_trained_on(cli, first, recipe_file, tmp_path):
    work = workload(tmp_path, recipe := load_recipe(recipe_file))
    assert work.rows == pytest.approx(first["rows"]["trained"], rel=0.3)
    assert recalled_speed(cli.home / "cache", recipe).tokens_per_s > 0
