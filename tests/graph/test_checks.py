"""Every asset check is seen to fail in Dagster, with its reason."""

import json
from unittest import mock

import pytest
from dagster import AssetKey, DagsterEventType

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.graph.code_location import JOB
from mindxtrain_assets.resources.instance import open_instance
from tests.fleet import write_day
from tests.graphs import build_definitions
from tests.support import sets

# A piece of a dbt model, what a careless edit makes of it, and the tests that must then fail.
BROKEN_SQL = [
    ("reason,\n    cause,\n    coalesce(was_", "'x' as reason, cause, coalesce(was_",
     {"each_row_has_an_id_or_a_reason"}),
    ("written_at nulls last, position) = 1", "position) = 1 union all select *  from (values "
     "('a', 'a', 'a', false, false, null, 0), ('a', 'a', 'a', false, false, null, 0))",
     {"duplicates_are_removed"}),
    ("cross join newest", "cross join newest cross join range(2)", {"each_prompt_has_one_split"}),
    ("cross join quota", "cross join quota union all select row_id, prompt_id, 'holdout', agent, first_seen, "
     "is_learned from redrawn", {"no_prompt_is_on_both_sides", "row_ids_are_unique"}),
    ("end as reason\nfrom fates", "end || null as reason from fates where position > 1",
     {"every_row_read_is_in_the_ledger", "untrained_rows_have_a_reason"}),
]  # fmt: skip
OF_A_WRECKED_MODEL = {
    "verdict_is_better": "worse against two",
    "answers_are_better": "→",
    "holdout_is_kept": "→",
    "general_text_is_kept": "→",
    "tasks_are_kept": "→",
    "prompts_matter": "prompt",
    "mei_is_kept": "MEI",
    "review_approves": "no review is held",
    "floors_are_met": "asks for at least 0.5",
    "no_baseline_wins": "The model loses to",
}


def results_in_the_last_run(home):
    """Each check's result and reason, as the UI reads them."""
    with open_instance(home) as instance:
        (run,) = instance.get_runs(limit=1)
        events = instance.all_logs(run.run_id, of_type=DagsterEventType.ASSET_CHECK_EVALUATION)
    found = (event.dagster_event.event_specific_data for event in events)
    return {each.check_name: (each.passed, each.description) for each in found}


def failures(home):
    return {name: reason for name, (passed, reason) in results_in_the_last_run(home).items() if not passed}


def materialize(home, name, asset):
    with open_instance(home) as instance:
        job = build_definitions(home).resolve_job_def(JOB)
        options = {"partition_key": name, "asset_selection": [AssetKey(asset)], "raise_on_error": False}
        return job.execute_in_process(instance=instance, **options)


def test_no_check_is_without_a_failing_case_here(cli):
    checks = {key.name for key in build_definitions(cli.home).resolve_asset_graph().asset_check_keys}
    others = {"rows_add_up", "holdout_loss_fell", "receipt_verifies", "no_forgotten_row", *OF_A_WRECKED_MODEL}
    assert checks == others.union(*(names for *_, names in BROKEN_SQL))


@pytest.mark.parametrize(("old", "new", "expected"), BROKEN_SQL, ids=[min(case[2]) for case in BROKEN_SQL])
@pytest.mark.slow
def test_a_broken_dbt_model_fails_its_tests(cli, recipe_file, first, old, new, expected):
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager as Manager

    send = Manager.add_query
    with mock.patch.object(Manager, "add_query", lambda self, sql, *a, **k: send(self, sql.replace(old, new), *a, **k)):
        result = cli("run", recipe_file, "--name", "broken-sql", "--until", "corpus_tables", *sets(meta__seed=991))
    failed = failures(cli.home)
    assert (result.code, set(failed)) == (3, expected), result.err
    assert all("result" in reason for reason in failed.values())


def test_a_row_that_the_shards_lose_fails_the_recount(cli, recipe_file, first, monkeypatch):
    from mindxtrain_assets.stages.packed_shards import build

    def losing_a_row(job, run=build.run):
        outcome, index = run(job), read_json(job.output / "index.json")
        write_json(job.output / "index.json", index | {"row_ids": index["row_ids"][1:]})
        return outcome

    monkeypatch.setattr(build, "run", losing_a_row)
    result = cli("run", recipe_file, "--name", "lost-row", *sets(data__seq_len=511))
    assert "48 rows count as trained, and the shards hold 47" in failures(cli.home)["rows_add_up"]
    assert result.code == 3 and not (cli.run_folder("lost-row") / "checkpoint").exists()


@pytest.mark.slow
def test_a_model_that_learned_nothing_fails_the_loss_check(cli, recipe_file, first):
    idle = sets(train__optimizer__lr=1e-30, train__schedule__epochs=1, quantize__enabled=False)
    assert cli("run", recipe_file, "--name", "unlearned", "--until", "eval_report", *idle).code == 0
    base = first["eval"]["scores"]["base"]["holdout_loss/answer_loss"]
    assert failures(cli.home)["holdout_loss_fell"] == f"base {base:.4f}, new {base:.4f}"


def test_a_changed_file_fails_the_receipt(fleet):
    (fleet.run_folder("two") / "checkpoint" / "adapter_config.json").write_text(json.dumps({}))
    assert not materialize(fleet.home, "two", "manifest").success
    assert "checkpoint/adapter_config.json" in failures(fleet.home)["receipt_verifies"]


def test_a_forgotten_row_fails_the_gate_and_no_review_passes_unasked(fleet):
    row_id = fleet.first_trained_by("two")[0]["row_id"]
    assert fleet("audit", "forget", row_id).code == 0
    materialize(fleet.home, "two", "gate")
    assert row_id in failures(fleet.home)["no_forgotten_row"]
    assert "review_approves" not in results_in_the_last_run(fleet.home)


@pytest.mark.slow
def test_a_wrecked_model_fails_every_comparison(fleet):
    strict = sets(eval__regression="{general_text_pct: -1, holdout_tasks_pct: -1}", gate__classroom="{inquiries: 2}")
    strict += sets(gate__floors="{field_accuracy: 0.5}")
    wrecking = sets(train__optimizer__lr=1, train__schedule__epochs=1, eval__holdout__max_new_tokens=24)
    assert fleet.make("wrecked", *strict, *wrecking, data=write_day(fleet.dreams, 3)).json["manifest"]
    failed = failures(fleet.home)
    assert {name: failed.get(name) for name, why in OF_A_WRECKED_MODEL.items() if why not in failed.get(name, "")} == {}
