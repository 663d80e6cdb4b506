import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml
from huggingface_hub import constants

from mindxtrain_assets.mei.history import History
from mindxtrain_assets.resources import http
from mindxtrain_assets.signing.ledger import Ledger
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
    """Adds a standard score, as `mei score` would from a record measured elsewhere."""
    history = History(fleet.home)
    entry = next(entry for entry in history.read()[0] if entry.run_id == name)
    parts = dict.fromkeys(("composite", "quality", "decode_throughput", "prefill_throughput", "memory"), composite)
    history.append(
        entry.model_copy(update={"score": entry.score.model_copy(update=parts), "basis": type(entry.basis)()} | changes)
    )


def test_a_download_verifies_with_the_public_key_alone_and_holds_no_dream(fleet, hub, tmp_path, monkeypatch):
    rescore(fleet, "two")
    hub.outages = 2
    result = fleet("publish", "--json", *TO_HUB).json
    assert (result["hf_repo_id"], result["promotion_bypassed"]) == (f"{hub.url}/ann/model", False)
    assert fleet("publish", "--json", *TO_HUB).json["hf_commit"] == result["hf_commit"] and hub.commits == 1
    assert not any(b"note ann" in data or b"secret answer" in data for data in hub.repos["ann/model"].values())
    assert "(standard profile" in hub.repos["ann/model"]["README.md"].decode()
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


def test_the_gate_fails_closed_and_force_passes_only_thresholds(fleet, hub):
    rescore(fleet, "two", composite=0.2)
    assert (refused := fleet("publish", *TO_HUB)).code == 4 and "composite 0.200 is below 0.55" in refused.err
    rescore(fleet, "two", model_sha256="0" * 64)
    assert (refused := fleet("publish", "--force", *TO_HUB)).code == 4 and "of other weights" in refused.err
    rescore(fleet, "two", composite=0.2)
    assert fleet("hf", "publish", fleet.run_folder("two"), "ann/model").code == 4 and not hub.requests

    assert fleet("publish", "--force", "--with-dreams", *TO_HUB).code == 0
    assert list(Ledger(fleet.home).entries())[-1].details["promotion_bypassed"]
    assert (
        b"bypassed" in hub.repos["ann/model"]["README.md"]
        and b"note ann" in hub.repos["ann/model"]["dreams/train.jsonl"]
    )
    assert fleet("publish", "--force", *TO_HUB).code == 0 and "dreams/train.jsonl" not in hub.repos["ann/model"]

    assert "was published" in fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"]).err
    assert (refused := fleet("publish", "-g", "two", "--force", *TO_HUB)).code == 4 and "forgotten" in refused.err
    History(fleet.home).path.unlink()
    assert (refused := fleet("publish", "--force", *TO_HUB)).code == 4 and "one has no MEI score" in refused.err
    (fleet.run_folder("one") / "checkpoint" / "extra").touch()
    assert fleet("publish", fleet.recipe, "-m", fleet.run_folder("one") / "manifest.json", "--force").code == 2


def test_each_target_is_used_only_when_configured_and_a_cid_is_never_invented(fleet, hub, monkeypatch):
    assert fleet("publish", "--force", "--json").json["lighthouse_cid"] == "" and not hub.requests
    replies = [{"Name": "two.tar"}, (503, {}), {"Hash": CID}]
    with service(lambda _: replies.pop(0)) as node, service(mindx) as fleet_api:
        monkeypatch.setenv("LIGHTHOUSE_BASE_URL", node.url)
        monkeypatch.setenv("LIGHTHOUSE_API_KEY", "lantern")
        monkeypatch.setenv("MINDXTRAIN_API_BASE_URL", fleet_api.url)
        assert (failed := fleet("publish", "--force", *TO_HUB)).code == 3 and "holds no CID" in failed.err
        assert list(Ledger(fleet.home).entries())[-1].details["failed"] == ["ipfs"] and not fleet_api.requests
        result = fleet("publish", "--force", "--json", *TO_HUB).json
    assert (result["lighthouse_cid"], node.requests[-1].headers["Authorization"]) == (f"cid://{CID}", "Bearer lantern")
    sent = {"run_id": "two", "hf_url": result["hf_repo_id"], "cid": f"cid://{CID}", "capability": "chat"}
    assert [request.json for request in fleet_api.requests] == [sent]
    private = fleet("publish", "--force", "--skip-pin", *TO_HUB, *sets(publish__hf__private="true"))
    assert private.code == 1 and "is public" in private.err


@pytest.mark.slow
def test_kubo_pins_a_tar_that_verifies(fleet, kubo, tmp_path):
    ipfs, _ = kubo
    port = (Path(ipfs("repo", "stat").split("RepoPath:")[1].split()[0]) / "api").read_text().rpartition("/")[2]
    arguments = ["publish", "--force", "--json", *sets(publish__lighthouse__url=f"http://127.0.0.1:{port}")]
    cid = fleet(*arguments).json["lighthouse_cid"]
    assert fleet(*arguments).json["lighthouse_cid"] == cid and cid[6:] in ipfs("pin", "ls")
    ipfs("get", cid[6:], "-o", tmp_path / "got.tar")
    with tarfile.open(tmp_path / "got.tar") as archive:
        archive.extractall(tmp_path / "got", filter="data")
    assert fleet("receipt", tmp_path / "got" / "two").code == 0


def test_hf_publish_puts_a_whole_model_at_the_root(fleet, hub):
    arguments = ["hf", "publish", fleet.run_folder("two"), "ann/whole", "--force", "--private"]
    plan = fleet(*arguments, "--dry-run").json
    assert not hub.requests and "(local profile" in plan["card_preview"]
    assert yaml.safe_load(plan["card_preview"].split("---")[1])["library_name"] == "transformers"
    assert fleet(*arguments).json["uploaded"] == plan["would_upload"]["files"] and hub.private["ann/whole"]
    assert {"model.safetensors", "adapter/adapter_config.json", "Modelfile"} < hub.repos["ann/whole"].keys()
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
    assert "v1/rows.jsonl" in hub.repos["ann/rows"]
    write_rows(tmp_path / "data" / "more.jsonl", [chat("q", os.environ["HF_TOKEN"])])
    assert "more.jsonl holds an API key" in cli("hf", "dataset", tmp_path / "data", "ann/rows").out

    (space := tmp_path / "space").mkdir()
    assert "no app.py" in cli("hf", "space", space, "ann/demo").out
    (space / "app.py").write_text("print()")
    assert [cli("hf", "space", space, "ann/demo").json["existed"] for _ in range(2)] == [False, True]
    assert hub.private["ann/demo"]
    (space / "README.md").write_text(f"---\nshort_description: {'x' * 61}\n---\n")
    assert "60 characters" in cli("hf", "space", space, "ann/demo").out
