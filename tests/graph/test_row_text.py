"""No text of a row gets into Dagster's storage or logs, and a purge reaches what earlier releases put there."""

import json
import os
import shutil
import sys
from unittest import mock

import pytest
from dagster import AssetKey, build_sensor_context

from mindxtrain_assets.cli.app import main
from mindxtrain_assets.resources.instance import open_instance
from tests.api.test_pages import text_of
from tests.fleet import Fleet
from tests.graphs import build_definitions, record_as_before_2_1
from tests.support import chat, holding, sets, write_rows

MARK = "zqcanary"
ROWS = [chat(f"{MARK} question {n}", json.dumps({f"{MARK}_field": f"{MARK} {n}"})) for n in range(24)]
ODD_ROWS = [
    chat("q", "a") | {f"{MARK}_unused": 1},
    {f"{MARK}_key": MARK},
    {"messages": [{"role": f"{MARK}_role", "content": MARK}]},
    chat(f"{MARK} " * 300, "too long"),
]
STOPS_A_RUN = chat("q", "a") | {f"{MARK}_answer": MARK}


@pytest.fixture
def site(history, tmp_path):
    shutil.copy(history.recipe, tmp_path)
    return Fleet(tmp_path / "home")


@pytest.mark.slow
def test_no_row_text_reaches_dagster(site, capfd, monkeypatch):
    def run(name, *more):
        """On the real descriptor 2, which Dagster copies into its compute logs."""
        arguments = ["run", site.recipe, "--data", site.dreams, "--name", name, *more]
        with (
            open(2, "w", closefd=False) as real,
            mock.patch.multiple(sys, stderr=real, __stderr__=real),
            mock.patch.dict(os.environ, site.environment),
            pytest.raises(SystemExit) as ended,
        ):
            main(list(map(str, arguments)))
        return ended.value.code, capfd.readouterr().err

    write_rows(site.dreams / "rows.jsonl", ROWS + ODD_ROWS)
    code, said = run("whole", *sets(data__max_set_aside=0.5, data__holdout__share=0.3, train__schedule__epochs=1))
    assert (code, f"{MARK}_role" in said, f"{MARK}_unused" in said) == (0, True, True), said
    code, said = run("refused", *sets(data__max_set_aside=0))
    assert (code, f"{MARK}_key" in said.partition("error: ")[2]) == (1, True)
    write_rows(site.dreams / "rows.jsonl", [*ROWS, STOPS_A_RUN])
    code, said = run("stopped")
    assert (code, f"{MARK}_answer" in said) == (1, True)

    monkeypatch.setenv("MINDXTRAIN_WATCH", str(site.dreams))
    monkeypatch.setenv("MINDXTRAIN_RECIPE", str(site.recipe))
    with open_instance(site.home) as instance:
        reference, definitions = instance.get_ref(), build_definitions(site.home)
    with build_sensor_context(instance_ref=reference, definitions=definitions) as context:
        skipped = definitions.resolve_sensor_def("dreams").evaluate_tick(context).skip_message
    assert "rows.jsonl:25" in skipped and "dataset check" in skipped and MARK not in skipped

    assert list(site.home.glob("dagster/storage/**/*.err")) and holding(site.home / "dagster", "rows.jsonl:27")
    assert holding(site.home / "dagster", MARK) == []
    for page, shown in {"whole/rows": "_unused", "refused/rows": "_role", "whole/answers": "_field"}.items():
        assert MARK + shown in text_of(site.home, page)


def test_a_purge_erases_what_earlier_releases_stored_and_changes_no_event_of_today(fleet):
    def events():
        with open_instance(fleet.home) as instance:
            return [
                each.event_log_entry for each in instance.fetch_materializations(AssetKey("dream_corpus"), 9).records
            ]

    with open_instance(fleet.home) as instance:
        record_as_before_2_1(instance, MARK)
    before = events()
    assert holding(fleet.home / "dagster", MARK)
    assert fleet("audit", "forget", fleet.first_trained_by("one")[0]["row_id"], "--purge").code == 0
    old, *todays = events()
    assert (holding(fleet.home, MARK), todays) == ([], before[1:]) and len(todays) == 3
    shown = old.asset_materialization.metadata
    assert (shown["sample rows"].value, shown["distinct rows"].value) == ("Erased by a purge.", 7)
