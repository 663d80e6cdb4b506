"""The real `datasets` client, against a loopback server that gives the Hub's documented replies."""

import hashlib
import json
import subprocess
from urllib.parse import unquote, urlsplit

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.conversation import corpus_hash, row_id
from tests.support import PROGRAM, Program, chat, serving, sets, write_rows
from tests.tasks import picture

OLD, NEW = "a" * 40, "b" * 40
ROWS = {commit: [chat(f"{commit[0]} {n}", "answer") for n in range(20)] for commit in (OLD, NEW)}


class Hub:
    """The dataset org/chats, whose one file is train.jsonl."""

    def __init__(self):
        self.main, self.requests = OLD, []

    def __call__(self, address, headers):
        self.requests.append(path := unquote(urlsplit(address).path))
        if "/org/chats" not in path:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        verb, revision, name = [*path.partition("/org/chats")[2].strip("/").split("/", 2), "", ""][:3]
        commit = self.main if revision in ("", "main") else revision
        if commit not in ROWS:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        data = "".join(json.dumps(row) + "\n" for row in ROWS[commit]).encode()
        file = {"type": "file", "path": "train.jsonl", "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        if verb in ("", "revision"):
            return 200, {}, json.dumps({"id": "org/chats", "sha": commit}).encode()
        if verb in ("tree", "paths-info") and not name:
            return 200, {}, json.dumps([file]).encode()
        if (verb, name) == ("resolve", "train.jsonl"):
            start, _, end = headers.get("Range", "bytes=0-")[6:].partition("-")
            part = data[int(start) : int(end) + 1 if end else None]
            return 206 if "Range" in headers else 200, {"X-Repo-Commit": commit, "ETag": f'"{file["oid"]}"'}, part
        return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""


@pytest.fixture
def hub(tmp_path):
    def call(*arguments):
        more = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0", "HF_TOKEN": "hush-hush"}
        environment = Program(tmp_path / "home").environment | more
        done = subprocess.run([*PROGRAM, *map(str, arguments)], env=environment, capture_output=True, text=True)
        assert "Traceback" not in done.stderr and "hush-hush" not in done.stdout + done.stderr
        return done

    with serving(hub := Hub()) as address:
        hub.call = call
        yield hub


SOURCE = sets(data__source="hf", data__hf_id="org/chats")


@pytest.mark.slow
def test_a_revision_is_streamed_up_to_max_samples(hub):
    done = hub.call("dataset", "check", "--json", *SOURCE, *sets(data__revision=NEW, data__max_samples=5))
    assert json.loads(done.stdout or done.stderr)["corpus_hash"] == corpus_hash(map(row_id, ROWS[NEW][:5]))
    done = hub.call("dataset", "check", *sets(data__source="hf", data__hf_id="org/absent"))
    assert (done.returncode, "data.hf_id: cannot read org/absent" in done.stderr) == (1, True)


def test_a_folder_is_read_through_datasets_too(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write_rows(tmp_path / "chats" / "train.jsonl", ROWS[OLD])
    source = sets(data__source="hf", data__hf_id=tmp_path / "chats", data__streaming=False)
    assert cli("dataset", "check", "--json", *source).json["corpus_hash"] == corpus_hash(map(row_id, ROWS[OLD]))
    assert "['train']" in cli("dataset", "check", *source, *sets(data__split="test")).err


@pytest.mark.slow
def test_a_generation_keeps_its_commit_and_downloads_once(hub, recipe_file, tmp_path):
    def make(until, **changes):
        done = hub.call("run", recipe_file, "--until", until, *SOURCE, *sets(**changes))
        assert done.returncode == 0, done.stderr
        return [file["file"] for file in read_json(tmp_path / "home/runs/tiny/snapshot/files.json")["files"]]

    assert make("dream_snapshot", data__max_samples=5) == [f"hf/org/chats@{OLD}/train.jsonl"]
    hub.main = NEW
    assert make("dream_snapshot") == [f"hf/org/chats@{OLD}/train.jsonl"]
    hub.requests.clear()
    make("dream_corpus")
    assert hub.requests == []
    assert read_json(tmp_path / "home/runs/tiny/corpus/index.json")["corpus_hash"] == corpus_hash(
        map(row_id, ROWS[OLD])
    )


def test_images_stay_encoded_and_fields_of_mixed_shape_do_not(tmp_path):
    from datasets import Dataset, Features, Image, Json, List

    from mindxtrain_assets.data.hub_datasets import _rows
    from mindxtrain_assets.recipe.data import Data

    parts, features = (
        [{"type": "image"}, {"type": "text", "text": "a"}],
        {"parts": List(Json()), "images": List(Image())},
    )
    row = {"parts": parts, "images": [{"bytes": picture("red"), "path": None}]}
    Dataset.from_list([row], Features(features)).to_parquet(tmp_path / "train.parquet")
    assert list(_rows(Data(hf_id=str(tmp_path)), None)) == [row]
