import html
import re
import shutil
from urllib.parse import urljoin

import pytest
from dagster import DagsterInstance
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from mindxtrain_assets.api.pages.app import with_pages
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.graph.metadata import to_dagster
from mindxtrain_assets.pipeline.display import Page
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry.audit.forget import tombstone
from mindxtrain_assets.resources.instance import open_instance
from tests.fleet import QUIRK, write_day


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


def test_every_link_leads_somewhere(history):
    web, seen, waiting = browser(history.home), set(), ["/mindxtrain/", "/mindxtrain/compare?a=one&b=two"]
    while waiting:
        reply = web.get(url := waiting.pop())
        assert reply.status_code == 200, url
        for link in re.findall(r'href="(?!data:|#)([^"]*)"', reply.text):
            address = urljoin(url, html.unescape(link))
            kind = re.sub(r"[0-9a-f]{32}|\?.*|one|two|shuffled", "", address)
            assert "//" not in link
            waiting += [] if kind in seen else [address]
            seen.add(kind)
    assert len(seen) > 18


def test_sources_show_each_digest_and_what_was_not_read(fleet):
    (fleet.dreams / "ltm" / "ann" / "notes.txt").write_text("")
    assert fleet.make("early", "--until", "dream_corpus", "--set", "incremental.start=base").code == 0
    write_day(fleet.dreams, 3)
    files = read_json(fleet.run_folder("one") / "snapshot" / "files.json")["files"]
    shown, report = text_of(fleet.home, "early/sources"), text_of(fleet.home, "one/report")
    assert all(file["blake3"] in shown and file["blake3"] in report for file in files)
    assert "notes.txt</td><td>it is not among" in shown and "0103_020000_training.jsonl</td><td>it came after" in shown


def test_the_report_tells_a_missing_verdict_from_none(fleet):
    assert all(
        text in text_of(fleet.home, "two/report") for text in ("does not prove", "arrowhead", "MEI", "lr: 0.005")
    )
    shutil.rmtree(fleet.home / "gates")
    assert "verdict is missing" in text_of(fleet.home, "two/report")
    assert "holds no verdict" in text_of(fleet.home, "shuffled/report")


def test_forgetting_takes_only_what_was_shown_and_needs_the_key(fleet, monkeypatch):
    web, asked = browser(fleet.home), {"text": "a secret answer"}
    shown = re.search(r'name="shown" value="(\w+)"', web.post("/mindxtrain/forget", data=asked).text)[1]

    def confirm(**changes):
        said = web.post("/mindxtrain/forget/confirm", data=asked | {"shown": shown, "purge": "on"} | changes).text
        return said, len(Registry(fleet.home).read().purged)

    with monkeypatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(fleet.home.with_name("no-key")))
        assert "no private key" in web.post("/mindxtrain/forget/confirm", data=asked | {"shown": shown}).text
    said, purged = confirm(text="note ann")
    assert "Nothing was forgotten" in said and not purged
    said, purged = confirm()
    assert "1 rows are forgotten" in said and purged == 1
    assert "0 rows match" in web.post("/mindxtrain/search", data=asked).text
