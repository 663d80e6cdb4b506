"""The corpus as dbt really builds it."""

import json
import shutil
from collections import Counter

import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.stages.corpus_tables import warehouse
from mindxtrain_assets.stages.corpus_tables.dbt import _parse, invoke
from tests.support import chat, sets, shared, write_rows


def sides(folder):
    return [list(read_jsonl(folder / "corpus" / f"{side}.jsonl")) for side in ("train", "holdout")]


def prompts(rows, split=None):
    return {json.dumps(row["messages"][:-1]) for row in rows if split in (None, row["split"])}


def test_no_prompt_is_on_both_sides(first_folder):
    train, holdout = sides(first_folder)
    assert prompts(train) and prompts(holdout, "holdout") and prompts(holdout, "newest")
    assert not prompts(train) & prompts(holdout)


def test_the_newest_cycle_is_held_out_whole(first_folder):
    train, holdout = sides(first_folder)
    assert {row["first_seen"][:13] for row in holdout if row["split"] == "newest"} == {"2026-01-07T02"}
    assert max(row["first_seen"] for row in train) < "2026-01-07"


def test_max_samples_is_spread_over_the_agents(first_folder):
    agents = Counter(row["agent"] for row in sides(first_folder)[0])
    assert (agents.total(), len(agents)) == (48, 8)
    assert max(agents.values()) - min(agents.values()) <= 3


def test_every_line_is_in_the_ledger(first_folder, dreams):
    lines = {
        (path.relative_to(dreams).as_posix(), number)
        for path in dreams.rglob("*_training.jsonl")
        for number, _ in enumerate(path.read_text().splitlines(), 1)
    }
    ledger = list(read_jsonl(first_folder / "corpus" / "ledger.jsonl"))
    assert sorted((entry["file"], entry["line"]) for entry in ledger) == sorted(lines)
    assert Counter(entry["fate"] for entry in ledger)["duplicate"] == 7


@pytest.mark.slow
def test_the_next_cycle_keeps_the_holdout_and_frees_the_newest(cli, recipe_file, first_folder, dreams, tmp_path):
    later = shutil.copytree(dreams, tmp_path / "memory")
    before = sides(first_folder)[1]
    repeated = {"messages": before[0]["messages"]}
    path = write_rows(
        later / "ltm" / "o'brien" / "20260108_020000_training.jsonl",
        [repeated, *(chat(f"new {n}", "a") for n in range(4))],
    )
    path.write_text(path.read_text() + '{"messages": [{"ro')
    changes = sets(meta__seed=1, data__max_samples="null", data__include_evolutions=True)
    result = cli("run", recipe_file, "--data", later, "--name", "later", "--until", "dream_corpus", "--json", *changes)

    assert result.json["rows"]["set_aside"] == {"unreadable": 1}
    assert "ltm/o'brien/20260108_020000_training.jsonl:6: not valid JSON" in result.err
    train, holdout = sides(cli.run_folder("later"))
    assert prompts(before, "holdout") <= prompts(holdout, "holdout")
    assert prompts(before, "newest") <= prompts(train)
    assert {row["agent"] for row in holdout if row["split"] == "newest"} == {"o'brien"}
    assert any("_evolutions" in row["sources"][0]["file"] for row in train)
    again = next(row for row in train + holdout if row["row_id"] == before[0]["row_id"])
    assert (again["first_seen"], len(again["sources"])) == (
        before[0]["first_seen"],
        len(before[0]["sources"]) + 1,
    )


@pytest.mark.slow
def test_the_real_dreams(cli, recipe_file):
    arguments = ("--data", shared("dreams"), "--name", "real", "--until", "dream_corpus", "--json")
    rows = cli("run", recipe_file, *arguments, *sets(data__max_samples=320)).json["rows"]
    assert rows == {
        "read": 2660,
        "trained": 320,
        "held_out": 213,
        "duplicate": 1039,
        "set_aside": {"unsampled": 1088},
    }
    train, holdout = sides(cli.run_folder("real"))
    assert not prompts(train) & prompts(holdout)
    assert len({row["agent"] for row in train}) == 29


@pytest.mark.slow
def test_the_dbt_unit_tests(first_folder, tmp_path):
    warehouse.load_sources(
        lambda artifact: artifact.under(RunFolder(first_folder.parents[1], "tiny").path), tmp_path / "corpus.duckdb"
    )
    results = invoke(["build"], tmp_path, {})
    assert [each.status for each in results if each.node.resource_type == "unit_test"] == ["pass"] * 11


def test_dbt_keeps_nothing_that_would_slow_the_next_generation_of_a_process(tmp_path):
    from dbt.adapters.base.impl import DEFAULT_BASE_BEHAVIOR_FLAGS

    before = list(DEFAULT_BASE_BEHAVIOR_FLAGS)
    invoke(["run", "--select", "tag:none"], tmp_path, {}, _parse()[0])
    assert before == DEFAULT_BASE_BEHAVIOR_FLAGS
    assert "duckdb_float_as_double" not in {flag["name"] for flag in before}
