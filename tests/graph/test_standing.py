"""What Dagster shows after things that are no materialization."""

import pytest
from dagster import AssetCheckKey, AssetKey, build_sensor_context
from dagster._core.storage.partition_status_cache import get_and_update_asset_status_cache_value

from mindxtrain_assets.pipeline.ui_words import in_ui_words
from mindxtrain_assets.resources.instance import open_instance
from tests.graphs import build_definitions


class Shown:
    def __init__(self, fleet, instance):
        self.instance, self.definitions = instance, build_definitions(fleet.home)

    def tick(self):
        def asks_for_a_run():
            return self.definitions.resolve_sensor_def("standing")(build_sensor_context(self.instance)).run_requests

        if asks_for_a_run():
            self.definitions.resolve_job_def("refresh").execute_in_process(instance=self.instance)
        assert not asks_for_a_run()

    def latest(self, asset, label):
        made = self.instance.get_latest_materialization_event(AssetKey(asset)).asset_materialization
        return made.partition, made.metadata[label].value

    def check(self, asset, name):
        key = AssetCheckKey(AssetKey(asset), name)
        found = self.instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation
        return found.partition, found.passed, found.description

    def failed(self, asset):
        partitions = self.definitions.resolve_asset_graph().get(AssetKey(asset)).partitions_def
        cached = get_and_update_asset_status_cache_value(self.instance, AssetKey(asset), partitions)
        return list(cached.deserialize_failed_partition_subsets(partitions).get_partition_keys())


@pytest.fixture
def shown(fleet):
    with open_instance(fleet.home) as instance:
        yield Shown(fleet, instance)


def test_the_champion_release_and_checks_follow_the_ledger(fleet, shown):
    shown.tick()
    assert shown.latest("champion", "champion") == (None, "two")
    fleet("rollback"), shown.tick()
    assert (shown.latest("champion", "champion")[1], shown.latest("release", "state")) == ("one", ("one", "champion"))
    fleet("audit", "forget", row := fleet.first_trained_by("two")[0]["row_id"]), shown.tick()
    partition, passed, why = shown.check("gate", "no_forgotten_row")
    assert (partition, passed, row in why) == ("two", False, True)


def test_a_refused_relaunch_does_not_leave_a_generation_failed(fleet, shown):
    assert fleet.make("two", "--set", "meta.seed=5").code == 1
    assert shown.failed("checkpoint") == ["two"]
    shown.tick()
    assert shown.failed("checkpoint") == shown.failed("release") == []
    assert shown.check("manifest", "receipt_verifies")[:2] == ("two", True)


def test_a_changed_file_is_a_failed_check_and_status_says_so(fleet, shown):
    verify = shown.definitions.resolve_job_def("verify")
    assert verify.execute_in_process(instance=shown.instance).success and fleet("status").code == 0
    with (fleet.run_folder("two") / "checkpoint" / "adapter_model.safetensors").open("ab") as weights:
        weights.write(b" ")
    assert not verify.execute_in_process(instance=shown.instance, raise_on_error=False).success
    named = "two does not verify: changed: checkpoint/adapter_model.safetensors. Restore its files from a backup."
    assert shown.check("manifest", "receipt_verifies") == ("two", False, named)
    status = fleet("status")
    assert status.code == 2 and named in status.err and "altered" in status.out

    only = {
        "asset_selection": set(),
        "asset_check_selection": {AssetCheckKey(AssetKey("manifest"), "receipt_verifies")},
    }
    job = shown.definitions.resolve_job_def("generation").get_subset(**only)
    result = job.execute_in_process(instance=shown.instance, partition_key="two", raise_on_error=False)
    assert [each.description for each in result.get_asset_check_evaluations()] == [named]
    assert not result.get_asset_materialization_events()


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Run `mindxtrain promote two`.", "Run the promote job on the partition two."),
        ("Choose another name with --name; x stays.", "Add a partition with another name; x stays."),
        (
            "Try --set data.fields.prompt=q --set 'data.fields.ignore=[a, b]'.",
            "Try data.fields.prompt=q 'data.fields.ignore=[a, b]' in the recipe asset's `overrides`.",
        ),
    ],
)
def test_the_ui_names_its_controls(message, shown):
    assert in_ui_words(message) == shown
