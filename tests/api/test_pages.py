import html
import re

import pytest
from dagster import DagsterInstance
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from mindxtrain_assets.api.pages.app import with_pages
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.pipeline.display import Page
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.audit.forget import tombstone
from mindxtrain_assets.resources.instance import open_instance
from tests.fleet import QUIRK


def browser(home):
    return TestClient(with_pages(PlainTextResponse("Dagster"), home))


def text_of(home, page):
    reply = browser(home).get(f"/mindxtrain/generations/{page}")
    assert reply.status_code == 200, reply.text
    return html.unescape(reply.text)


def test_the_pages_show_rows_and_answers_as_text_and_load_nothing_else(history):
    run, web = history.run_folder("one"), browser(history.home)
    for side in ("train", "holdout"):
        assert next(read_jsonl(run / "corpus" / f"{side}.jsonl"))["messages"][0]["content"] in text_of(
            history.home, "one/rows"
        )
    sample, answers = next(read_jsonl(run / "eval" / "samples.jsonl")), text_of(history.home, "one/answers")
    assert all(text in answers for text in (sample["references"][0], sample["new"]["text"], "<td>topic</td>"))
    assert QUIRK in text_of(history.home, "one/rows")
    reply = web.get("/mindxtrain/generations/one/rows")
    assert "<script" not in reply.text and reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
    for link in re.findall(r'href="([^"]*)"', web.get("/mindxtrain/").text):
        assert "//" not in link and web.get(link if link[0] == "/" else f"/mindxtrain/{link}").status_code == 200
    assert web.get("/assets").text == "Dagster"


@pytest.mark.parametrize(
    "path",
    ["generations/on/rows", "generations/one/base", "generations/%2E%2E/rows", "models/%2E%2E/generations/one/rows"],
)
def test_what_is_not_there_is_not_found(history, path):
    assert browser(history.home).get(f"/mindxtrain/{path}").status_code == 404


def test_a_purged_row_is_gone_before_its_text_is_erased_and_also_for_a_server_without_the_key(fleet, monkeypatch):
    row = next(read_jsonl(fleet.run_folder("one") / "corpus" / "train.jsonl"))
    asked = next(read_jsonl(fleet.run_folder("one") / "eval" / "samples.jsonl"))["messages"][0]["content"]
    ids = [row["row_id"], *(found["row_id"] for found in fleet.lines("audit", "search", asked))]

    def shown():
        pages = text_of(fleet.home, "one/rows") + text_of(fleet.home, "one/answers")
        return [text in pages for text in (row["messages"][0]["content"], asked)]

    assert shown() == [True, True]
    tombstone(fleet.home, ids, purge=True, reason="")
    assert shown() == [False, False]
    assert fleet("audit", "forget", *ids, "--purge").code == 0
    monkeypatch.setenv("XDG_CONFIG_HOME", str(fleet.home.with_name("no-key")))
    assert shown() == [False, False]


def test_a_named_model_has_its_pages_and_a_host_is_told_how_to_see_them(history, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "triage").symlink_to(history.home)
    run = RunFolder(tmp_path / "models" / "triage", "two")
    with open_instance(tmp_path) as ours, DagsterInstance.ephemeral() as hosts:
        link, told = (to_dagster({"rows": Page("rows")}, run, each)["rows"].value for each in (ours, hosts))
    assert "Rows of two" in browser(tmp_path).get(link).text
    assert told == f"Run `MINDXTRAIN_HOME={tmp_path} mindxtrain ui`, and open http://127.0.0.1:7862{link}"
