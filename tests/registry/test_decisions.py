import shutil

import pytest
from dagster import AssetCheckKey, AssetKey

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.resources.instance import open_instance
from tests.fleet import write_day
from tests.graphs import build_definitions
from tests.support import sets


def test_shuffled_answers_lower_the_loss_and_are_refused(fleet):
    fleet("rollback"), fleet("rollback")
    result = fleet("promote", "shuffled")
    assert (result.code, "after another prompt" in result.err) == (4, True)
    findings = fleet.lines("audit", "sql", "select what, result from findings where generation = 'shuffled'")
    assert {"what": "field_accuracy on held-out prompts", "result": "passed"} in findings
    assert fleet("status", "--json").json["champion"] is None


def test_a_child_names_its_parent_and_trains_on_new_rows_with_a_bounded_replay(history):
    two = history.run_folder("two")
    parent = read_json(two / "manifest.json")["lineage"]["parent"]
    assert (parent["generation"], parent["manifest"]) == (
        "one",
        digest_file(history.run_folder("one") / "manifest.json"),
    )
    learned = read_json(two / "learned.json")
    new, replayed = (
        len(op(set(learned["trained"]), learned["inherited"]["one"])) for op in (set.difference, set.intersection)
    )
    assert 0 < replayed <= (new + 1) // 2
    was_newest = {row["row_id"] for row in history.lines("audit", "rows", "one") if row["split"] == "newest"}
    assert was_newest and was_newest <= set(learned["trained"])
    curves = [read_json(history.run_folder(n) / "lineage/checkpoint.json")["summary"]["curve"] for n in ("one", "two")]
    assert curves[1][0]["loss"] < curves[0][0]["loss"] / 2


@pytest.mark.slow
def test_training_starts_from_the_base_when_asked_or_when_it_must(fleet):
    def start(**changes):
        return fleet.make("next", "--until", "parent", *sets(**changes))

    assert start().json["starts_from"] == "two"
    assert start(incremental__start="base").json["starts_from"] == "the base model"
    result = start(train__method__r=4)
    assert (result.json["starts_from"], "has another adapter" in result.err) == ("the base model", True)


@pytest.mark.slow
def test_a_worse_generation_needs_force_which_is_recorded(fleet, webhook, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_WEBHOOK_URL", webhook.url)
    result = fleet("promote", "one")
    assert (result.code, "worse against two" in result.err, webhook.bodies) == (4, True, [])
    with open_instance(fleet.home) as instance:
        key = AssetCheckKey(AssetKey("gate"), "verdict_is_better")
        check = instance.event_log_storage.get_asset_check_execution_history(key, limit=1)[0].evaluation
    assert not check.passed and "worse against two" in check.description

    assert fleet("promote", "one", "--force", "--reason", "a drill").code == 0
    entry = fleet.lines("audit", "ledger")[-1]
    assert (entry["generation"], entry["reason"], entry["details"]["forced"]) == ("one", "a drill", True)
    assert entry["details"]["overridden"]
    assert [(body["event"], body["generation"], body["forced"]) for body in webhook.bodies] == [
        ("promotion", "one", True)
    ]
    assert fleet("promote", "one", "--json").json["promoted"] is False
    assert fleet("mei", "history", "--promoted-only", "--json").json[-1]["run_id"] == "one"


def test_rollback_goes_back_one_promotion_at_a_time(fleet):
    assert fleet.states() == {"shuffled": "not promoted", "one": "former champion", "two": "champion"}
    assert fleet("rollback", "--to", "shuffled").code == 4
    assert [fleet("rollback", "--json").json["champion"] for _ in range(2)] == ["one", None]
    assert fleet("rollback").code == 1
    assert fleet.states()["two"] == "rolled back"
    assert "Champion: the base model" in fleet("status").out


@pytest.mark.slow
def test_run_reports_the_verdict_against_todays_champion(fleet):
    command = ("run", fleet.run_folder("shuffled") / "config.snapshot.yaml", "--json")
    assert fleet(*command).json["gate"]["champion"] == "two"
    fleet("rollback"), fleet("rollback")
    assert fleet(*command).json["gate"]["champion"] is None


def test_rollback_and_status_are_jobs(fleet):
    definitions = build_definitions(fleet.home)
    with open_instance(fleet.home) as instance:
        definitions.resolve_job_def("rollback").execute_in_process(instance=instance)
        result = definitions.resolve_job_def("status").execute_in_process(instance=instance)
    (output,) = (event.step_output_data for event in result.all_events if event.is_successful_output)
    assert output.metadata["champion"].value == "one"


def test_force_does_not_pass_altered_weights_or_a_damaged_ledger(fleet):
    (fleet.run_folder("shuffled") / "checkpoint" / "adapter_model.safetensors").write_bytes(b"x")
    assert fleet("promote", "shuffled", "--force").code == 2
    ledger = fleet.home / "ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes().split(b"\n", 1)[1])
    for command in (["promote", "one", "--force"], ["rollback"], ["status"], ["gc"], ["audit", "ledger"]):
        result = fleet(*command)
        assert (result.code, "ledger is damaged" in result.err) == (4, True)
    assert fleet.make("next", "--until", "parent").code == 4


def test_a_champion_that_is_gone_is_named_and_can_be_rolled_back(fleet):
    shutil.rmtree(fleet.run_folder("two"))
    result = fleet("status")
    assert (result.code, "The champion two is gone" in result.err) == (2, True)
    assert fleet("rollback", "--json").json["champion"] == "one"


@pytest.mark.slow
def test_a_tombstone_marks_descendants_and_the_next_generation_starts_clean(fleet):
    row = fleet.first_trained_by("two")[0]
    assert fleet("audit", "forget", row["row_id"], "--json").json["champion"] == "one"
    assert fleet.states()["two"] == "tainted"
    result = fleet("promote", "two", "--force")
    assert (result.code, row["row_id"] in result.err) == (4, True)

    source = fleet.dreams / row["sources"][0]["file"]
    shutil.copyfile(source, source.with_name("20260103_020000_training.jsonl"))
    made = fleet.make("three", "--until", "dream_corpus", data=write_day(fleet.dreams, 4)).json
    assert (made["starts_from"], made["rows"]["set_aside"]["tombstoned"]) == ("one", 1)
    assert row["row_id"] not in {each["row_id"] for each in fleet.lines("audit", "rows", "three")}

    assert fleet("audit", "forget", fleet.first_trained_by("one")[0]["row_id"], "--json").json["champion"] is None
    assert fleet("rollback", "--to", "one").code == 4


def test_gc_keeps_receipts_lineage_and_what_the_champion_needs(fleet):
    def weights():
        return {path.parts[-3] for path in fleet.home.glob("runs/*/checkpoint/*.safetensors")}

    rows = fleet.lines("audit", "rows", "shuffled")
    planned = fleet("gc", "--keep", 0, "--dry-run", "--json").json
    assert planned["kept"] == {"one": "where a rollback goes", "two": "the champion"}
    assert weights() == {"shuffled", "one", "two"}
    assert fleet("gc", "--keep", 0, "--json").json["freed"] == planned["freed"]
    assert weights() == {"one", "two"}
    receipt = fleet("receipt", fleet.run_folder("shuffled"), "--json").json
    assert "checkpoint/adapter_model.safetensors" in receipt["freed"]
    assert fleet.lines("audit", "rows", "shuffled") == rows
    assert "freed the weights" in fleet("promote", "shuffled", "--force").err
    assert fleet("gc", "--keep", 0, "--json").json["bytes"] == 0


def test_gc_does_not_sign_away_damage(fleet):
    (fleet.run_folder("shuffled") / "checkpoint" / "adapter_model.safetensors").write_bytes(b"x")
    assert fleet("gc", "--keep", 0).code == fleet("receipt", fleet.run_folder("shuffled")).code == 2
