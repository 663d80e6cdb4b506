import base64
import gzip
import json
import os
import platform
import shutil
import tarfile
import time
from dataclasses import astuple
from email.utils import formatdate
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from huggingface_hub import constants

from mindxtrain_assets.clients import http
from mindxtrain_assets.clients.ipfs_uploads import configured_node
from mindxtrain_assets.clients.mindx import set_fallback
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.hashing import digest_directory, digest_file, digest_files
from mindxtrain_assets.metrics.mei.history import History
from mindxtrain_assets.provenance.signing.envelope import sign, subject_of
from mindxtrain_assets.provenance.signing.keys import signer
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.release import Lighthouse
from tests.services import Hub, mindx, service
from tests.support import Program, chat, sets, write_rows

CID = "QmbFMke1KXqnYyBBWxB74N4c5SBnJMVAiMNRcGu6x1AwQH"
TO_HUB = sets(publish__hf__repo="ann/model")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with service(state := Hub()) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", Hub.TOKEN)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(http, "FIRST_WAIT_SECONDS", 0.01)
        state.url, state.requests = server.url, server.requests
        yield state


def rescore(fleet, name, composite=0.9, **changes):
    """Adds a standard score, as `mei score` would from a record that was edited."""
    history = History(fleet.home)
    entry = next(entry for entry in history.read()[0] if entry.run_id == "two")
    parts = dict.fromkeys(("composite", "quality", "decode_throughput", "prefill_throughput", "memory"), composite)
    score = {"run_id": name, "score": entry.score.model_copy(update=parts), "basis": type(entry.basis)()}
    history.append(entry.model_copy(update=score | changes))


def test_a_download_verifies_with_the_public_key_alone_and_holds_no_dream(fleet, hub, tmp_path, monkeypatch):
    hub.outages = 2
    result = fleet("publish", "--json", *TO_HUB).json
    assert (result["hf_repo_id"], result["promotion_bypassed"]) == (f"{hub.url}/ann/model", False)
    assert fleet("publish", "--json", *TO_HUB).json["hf_commit"] == result["hf_commit"] and hub.commits == 1
    assert not any(b"note ann" in data or b"secret answer" in data for data in hub.repos["ann/model"].values())
    assert hub.private["ann/model"] and "better against one" in hub.repos["ann/model"]["README.md"].decode()
    assert Hub.TOKEN not in json.dumps([entry.details for entry in Ledger(fleet.home).entries()])

    (key := tmp_path / "key.pub").write_text(fleet("key").out)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
    stranger = Program(tmp_path / "nothing")
    folder = Path(stranger("hf", "pull", "ann/model").json["path"])
    assert stranger("receipt", folder / "manifest.json", "--trust", key, "--json").json["checks"]["checkpoint"]
    assert stranger("receipt", folder).code == 2
    for name, change in (("adapter_model.safetensors", "changed"), ("README.md", "changed"), ("evil.py", "added")):
        copy = shutil.copytree(folder, tmp_path / name)
        (copy / name).write_bytes(b"other")
        assert f"{change}: {name}" in stranger("receipt", copy, "--trust", key).err


def test_what_the_gate_refused_or_never_judged_takes_force_and_an_edited_score_changes_nothing(fleet, hub):
    rescore(fleet, "shuffled", 1.0, model_sha256=digest_directory(fleet.run_folder("shuffled") / "checkpoint"))
    assert (refused := fleet("publish", "-g", "shuffled", *TO_HUB)).code == 4
    assert "the gate found it" in refused.err and "composite" in refused.err
    shutil.rmtree(fleet.home / "gates" / "two")
    assert (refused := fleet("publish", *TO_HUB)).code == 4 and "has not judged" in refused.err
    assert fleet("hf", "publish", fleet.run_folder("two"), "ann/model").code == 4 and not hub.requests

    assert fleet("publish", "--force", "--with-dreams", *TO_HUB).code == 0
    assert list(Ledger(fleet.home).entries())[-1].details["promotion_bypassed"]
    card, rows = (hub.repos["ann/model"][name] for name in ("README.md", "dreams/train.jsonl"))
    assert b"bypassed" in card and b"not judged" in card and b"note ann" in rows and b"ltm/" not in rows
    assert fleet("publish", "--force", *TO_HUB).code == 0 and "dreams/train.jsonl" not in hub.repos["ann/model"]

    assert "was published" in fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"]).err
    assert (refused := fleet("publish", "-g", "two", "--force", *TO_HUB)).code == 4 and "forgotten" in refused.err
    (fleet.run_folder("one") / "checkpoint" / "extra").touch()
    assert fleet("publish", fleet.recipe, "-m", fleet.run_folder("one") / "manifest.json", "--force").code == 2


def test_each_target_is_used_only_when_configured_and_a_cid_is_never_invented(fleet, hub, monkeypatch):
    assert fleet("publish", "--force", "--json").json["lighthouse_cid"] == "" and not hub.requests
    replies = [{"Name": "two.tar"}, (503, {}), {"Hash": CID}]
    with service(lambda _: replies.pop(0)) as node, service(mindx) as fleet_api:
        monkeypatch.setenv("LIGHTHOUSE_BASE_URL", node.url)
        monkeypatch.setenv("LIGHTHOUSE_API_KEY", "lantern")
        monkeypatch.setenv("MINDXTRAIN_API_BASE_URL", fleet_api.url)
        assert "--public" in fleet("publish").err
        assert not node.requests
        assert (failed := fleet("publish", "--public", *TO_HUB)).code == 3 and "holds no CID" in failed.err
        assert list(Ledger(fleet.home).entries())[-1].details["failed"] == ["ipfs"]
        result = fleet("publish", "--json", *TO_HUB, *sets(publish__hf__private="false")).json
    assert (result["lighthouse_cid"], node.requests[-1].headers["Authorization"]) == (f"cid://{CID}", "Bearer lantern")
    assert not fleet_api.requests
    private = fleet("publish", "--force", "--skip-pin", *TO_HUB)
    assert private.code == 1 and "is public" in private.err


def test_the_hub_is_waited_for_as_it_asks_and_its_reason_is_told(fleet, hub, monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", mock.Mock(sleep=(waits := []).append))
    hub.outages, hub.outage = 1, (429, {"error": "slow down"}, {"Retry-After": 7})
    assert fleet("publish", *TO_HUB).code == 0 and waits == [7]
    for hub.outage, told in (
        ((429, {"error": "128 commits an hour"}, {"Retry-After": 3600}), "128 commits an hour. Try again in 60 min"),
        ((403, {"error": "Private storage is full"}), "HTTP 403: Private storage is full"),
        ((400, {}, {"X-Error-Message": "Bad license"}), "Bad license"),
    ):
        hub.outages = 1
        assert told in fleet("publish", *sets(publish__hf__repo="ann/other")).err and waits == [7]
    assert http.retry_after({"Retry-After": formatdate(time.time() + 60, usegmt=True)}) == pytest.approx(60, abs=5)
    assert [http.retry_after({"Retry-After": text}) for text in ("", "soon", "-1", "1.5")] == [0, 0, 0, 1.5]


def test_a_release_replaces_the_model_of_1x_and_no_one_elses(fleet, hub):
    of_1x = ["model.safetensors", "config.json", "adapter/adapter_config.json", "Modelfile", "train.log"]
    kept = ["gen3/adapter_model.safetensors", "notes.md"]
    hub.repos["ann/model"], hub.private["ann/model"] = dict.fromkeys(of_1x + kept, b"old"), True
    assert fleet("publish", *TO_HUB).code == 0
    assert [name for name, data in hub.repos["ann/model"].items() if data == b"old"] == kept
    hub.repos["ann/model"]["model.safetensors"] = b"the user's"
    assert "holds model.safetensors" in fleet("publish", *TO_HUB).err and hub.commits == 1


def test_lighthouse_has_its_upload_host_and_an_own_node_gets_no_key(monkeypatch):
    monkeypatch.setenv("IPFS_API_URL", "http://127.0.0.1:5001/api/v0")
    assert astuple(configured_node(Lighthouse())) == ("http://127.0.0.1:5001", "")
    monkeypatch.setenv("LIGHTHOUSE_API_KEY", "lantern")
    assert astuple(configured_node(Lighthouse())) == ("https://upload.lighthouse.storage", "lantern")


@pytest.mark.slow
def test_kubo_pins_a_tar_that_verifies(fleet, kubo, tmp_path):
    ipfs, _ = kubo
    port = (Path(ipfs("repo", "stat").split("RepoPath:")[1].split()[0]) / "api").read_text().rpartition("/")[2]
    arguments = ["publish", "--public", "--json", *sets(publish__lighthouse__url=f"http://127.0.0.1:{port}")]
    cid = fleet(*arguments).json["lighthouse_cid"]
    assert fleet(*arguments).json["lighthouse_cid"] == cid and cid[6:] in ipfs("pin", "ls")
    ipfs("get", cid[6:], "-o", tmp_path / "got.tar")
    with tarfile.open(tmp_path / "got.tar") as archive:
        archive.extractall(tmp_path / "got", filter="data")
    assert fleet("receipt", tmp_path / "got" / "two").code == 0


def test_hf_publish_puts_a_whole_model_at_the_root(fleet, hub, model_dir):
    arguments = ["hf", "publish", fleet.run_folder("two"), "ann/whole", "--force"]
    plan = fleet(*arguments, "--dry-run").json
    assert not hub.requests and "(local profile" in plan["card_preview"]
    assert yaml.safe_load(plan["card_preview"].split("---")[1])["library_name"] == "transformers"
    assert fleet(*arguments).json["uploaded"] == plan["would_upload"]["files"] and hub.private["ann/whole"]
    assert {"model.safetensors", "adapter/adapter_config.json", "Modelfile"} < hub.repos["ann/whole"].keys()
    modelfile = hub.repos["ann/whole"]["Modelfile"].decode()
    assert "temperature 0.0\n" in modelfile and "repeat_penalty 1.0\n" in modelfile
    assert not any(os.fsencode(model_dir.parent) in data for data in hub.repos["ann/whole"].values())
    assert fleet("receipt", fleet("hf", "pull", "ann/whole").json["path"]).code == 0
    hub.repos["ann/whole"]["gen3/adapter_model.safetensors"] = b""
    found = fleet("hf", "lineage", "ann/whole").json
    assert (found["published"], found["unpublished"]) == (["two"], ["shuffled", "one"])
    assert found["generations"] == {"3": {"files": 1, "adapter": True, "merged": False}}
    warmed = fleet("hf", "warm", fleet.recipe, *sets(model__name="ann/whole")).json
    assert (Path(warmed["path"]) / "model.safetensors").is_file() and warmed["bytes"]


def test_the_other_hf_verbs(cli, hub, tmp_path):
    me = cli("hf", "whoami").json
    assert (me["writable_namespaces"], me["creatable_namespaces"]) == (["ann"], ["ann", "fleet"])
    assert (wrong := cli("hf", "whoami", "--token", "mistaken")).code == 1 and json.loads(wrong.out)["ok"] is False

    write_rows(tmp_path / "data" / "rows.jsonl", [chat("q", "a")])
    assert (
        cli("hf", "dataset", tmp_path / "data", "ann/rows", "--path-in-repo", "v1")
        .json["url"]
        .endswith("/datasets/ann/rows")
    )
    assert "v1/rows.jsonl" in hub.repos["ann/rows"] and hub.private["ann/rows"]
    write_rows(tmp_path / "data" / "more.jsonl", [chat("q", os.environ["HF_TOKEN"])])
    assert "more.jsonl holds an API key" in cli("hf", "dataset", tmp_path / "data", "ann/rows").out

    (space := tmp_path / "space").mkdir()
    assert "no app.py" in cli("hf", "space", space, "ann/demo").out
    (space / "app.py").write_text("print()")
    assert [cli("hf", "space", space, "ann/demo").json["existed"] for _ in range(2)] == [False, True]
    assert hub.private["ann/demo"]
    hub.private["ann/demo"], commits = False, hub.commits
    (space / "app.py").write_text("print(1)")
    assert "is public" in cli("hf", "space", space, "ann/demo").out and hub.commits == commits
    assert cli("hf", "space", space, "ann/demo", "--public").json["existed"]
    (space / "README.md").write_text(f"---\nshort_description: {'x' * 61}\n---\n")
    assert "60 characters" in cli("hf", "space", space, "ann/demo").out


def test_a_release_in_a_folder_verifies_shows_nothing_of_the_machine_and_replaces_nothing(fleet, tmp_path, model_dir):
    out, run = tmp_path / "release", fleet.run_folder("two")
    assert [fleet("publish", "--out", out).code for _ in range(2)] == [0, 0] and fleet("receipt", out).code == 0
    assert read_json(out / "manifest.json")["public"]["run_manifest"] == digest_file(run / "manifest.json")
    shown = [path.read_bytes() for path in out.iterdir()]
    shown += [base64.b64decode(read_json(path)["payload"]) for path in out.glob("*.dsse.json")]
    for private in (str(model_dir.parent), "_training.jsonl", '"ann"', platform.release(), "train.env", "note ann"):
        assert not any(private.encode() in data for data in shown), private
    assert "license" not in (out / "README.md").read_text()
    (out / "README.md").write_text("mine")
    assert fleet("publish", "--out", out).code == 1 and (out / "README.md").read_text() == "mine"
    assert fleet("publish", "--out", run / "release").code == 1 and fleet("receipt", run).code == 0


def test_a_release_of_version_1_still_verifies_and_none_may_withhold_its_weights(history, tmp_path):
    run = history.run_folder("two")
    out = shutil.copytree(run / "checkpoint", tmp_path / "old", copy_function=shutil.copyfile)
    names = {name: name for name in digest_files(out)}
    for name in ("manifest.json", "manifest.dsse.json"):
        shutil.copy(run / name, out)
    release = {"schema_version": "1", "files": digest_files(out), "checkpoint": names}
    release |= {"promotion_bypassed": False, "promotion_bypass_reasons": []}
    subject = subject_of("manifest.json", (out / "manifest.json").read_bytes())
    (out / "release.dsse.json").write_text(sign("release", subject, release, signer(history.home)))
    assert history("receipt", out).code == 0

    withheld = {"adapter_model.safetensors": release["files"][names.pop("adapter_model.safetensors")]}
    (out / "adapter_model.safetensors").write_bytes(b"other")
    release["files"]["adapter_model.safetensors"] = digest_file(out / "adapter_model.safetensors")
    release |= {"schema_version": "2", "withheld": withheld}
    (out / "release.dsse.json").write_text(sign("release", subject, release, signer(history.home)))
    assert "is not the manifest's" in history("receipt", out).err


def test_a_run_of_1x_goes_out_only_by_force_as_imported_and_with_its_bases_licence(fleet, tmp_path, model_dir):
    run, base = tmp_path / "old" / "v1", shutil.copytree(model_dir, tmp_path / "base")
    (base / "README.md").write_text("---\nlicense: llama3.2\n---\n")
    shutil.copytree(fleet.run_folder("shuffled") / "checkpoint", run / "checkpoint", copy_function=shutil.copyfile)
    (run / "checkpoint" / "trainer_state.json").write_text("{}")
    recipe = {"meta": {"project": "old", "run_name": "v1"}, "model": {"name": str(base)}}
    recipe["publish"] = {"hf": {"repo": "ann/old", "private": False}}
    (run / "config.snapshot.yaml").write_text(yaml.safe_dump(yaml.safe_load(fleet.recipe.read_text()) | recipe))
    digests = {
        "config_yaml": digest_file(run / "config.snapshot.yaml"),
        "checkpoint": digest_directory(run / "checkpoint"),
    }
    write_json(run / "manifest.json", {"run_id": "v1", "base_model": str(base), "blake3": digests})
    arguments = ["publish", "-m", run, "--out", out := tmp_path / "release"]
    assert "no MEI score" in fleet(*arguments, "--force").err
    rescore(fleet, "v1", model_sha256="0" * 64)
    assert "of other weights" in fleet(*arguments, "--force").err
    rescore(fleet, "v1", model_sha256=digests["checkpoint"])
    assert (refused := fleet(*arguments)).code == 4 and "no receipt vouches" in refused.err
    assert fleet(*arguments, "--force", "--json").json["imported"] and "imported" in fleet("receipt", out).err
    assert not {"manifest.dsse.json", "trainer_state.json"} & set(digest_files(out))
    assert "license: llama3.2" in (out / "README.md").read_text()
    assert not fleet("publish", "-m", run, "--force", "--dry-run").json["public"]  # Its snapshot has an old default.


def test_a_dataset_is_checked_as_rows_and_what_cannot_be_read_stays(fleet, hub, tmp_path):
    leaking = chat("q", f"here:\n{Hub.TOKEN}")
    line, beside = json.dumps(leaking).encode(), chat("q", "a") | {"debug": {"env": f"x\n{Hub.TOKEN}"}}
    forgotten = fleet.first_trained_by("two")[0]
    assert fleet("audit", "forget", forgotten["row_id"]).code == 0
    for name, content, why in (
        ("plain.jsonl", line, "an API key"),
        ("escaped.jsonl", line.replace(b"hf_", b"\\u0068f_"), "an API key"),
        ("wide.jsonl", json.dumps(beside).encode("utf-16"), "an API key"),
        ("packed.jsonl.gz", gzip.compress(json.dumps(beside).encode()), "an API key"),
        ("rows.parquet", leaking, "an API key"),
        ("column.parquet", beside, "an API key"),
        ("forgotten.parquet", {"messages": forgotten["messages"]}, "a forgotten row"),
        ("cut.jsonl.gz", gzip.compress(line)[:-12], "cannot be read"),
        ("broken.jsonl", b'{"messages": [', "cannot be read"),
        ("rows.zip", b"PK\3\4", "cannot be read"),
        ("README.md", gzip.compress(line), "cannot be checked"),
    ):
        path = tmp_path / name
        pq.write_table(pa.Table.from_pylist([content]), path) if isinstance(content, dict) else path.write_bytes(
            content
        )
        refused = fleet("hf", "dataset", path, "ann/rows")
        assert (refused.code, why in refused.out, hub.requests) == (1, True, []), (name, refused.out)


def test_a_key_goes_only_to_its_own_service(monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_API_KEY", "ours")
    with service(mindx) as fleet_api:
        set_fallback(fleet_api.url, "vllm", "m")
        monkeypatch.setenv("MINDXTRAIN_MINDX_API_KEY", "theirs")
        set_fallback(fleet_api.url, "vllm", "m")
    assert [request.headers["Authorization"] for request in fleet_api.requests] == [None, "Bearer theirs"]
    monkeypatch.setenv("LIGHTHOUSE_API_KEY", "lantern")
    assert [configured_node(Lighthouse(url=url)).key for url in (None, "https://node.example")] == ["lantern", ""]
    with pytest.raises(ValueError, match="another service"):
        configured_node(Lighthouse(api_key_env="HF_TOKEN"))
