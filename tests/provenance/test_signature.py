import base64
import hashlib
import json
import os
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from mindxtrain_assets.core.files import read_json, to_json
from mindxtrain_assets.core.hashing import digest_directory, digest_file, digest_files
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.provenance.artifacts import digest_of_path
from mindxtrain_assets.provenance.receipt.build import build_manifest
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.signature import sign_manifest
from mindxtrain_assets.provenance.receipt.verify import verify_files
from mindxtrain_assets.provenance.signing.keys import key_path, own_signer


def forge(run):
    """Other weights, with every record and the manifest made to agree with them."""
    (run / "checkpoint" / "adapter_model.safetensors").write_bytes(b"other weights")
    records = dict(read_model(Manifest, run / "manifest.json", "manifest").lineage.assets)
    for name, record in records.items():
        files = digest_files(run, *record.paths)
        cause = record.cache_key.model_copy(update={"inputs": {n: records[n].digest for n in record.cache_key.inputs}})
        changes = {
            "files": files,
            "digest": digest_of_path(record.paths[0], files),
            "cache_key": cause,
            "key": cause.digest,
        }
        records[name] = record.model_copy(update=changes)
        (run / "lineage" / f"{name}.json").write_text(records[name].to_json())
    manifest = build_manifest(run, records, "")
    (run / "manifest.json").write_text(to_json(manifest.model_dump(mode="json")))
    assert verify_files(run / "manifest.json", manifest).problems() == []


def test_the_envelope_verifies_by_the_dsse_rules_alone(cli, first_folder):
    envelope = read_json(first_folder / "manifest.dsse.json")
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    load_pem_public_key(cli("key").out.encode()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]), signed, ECDSA(SHA256())
    )
    statement = json.loads(payload)
    assert (kind, statement["_type"]) == (b"application/vnd.in-toto+json", "https://in-toto.io/Statement/v1")
    digest = hashlib.sha256((first_folder / "manifest.json").read_bytes()).hexdigest()
    assert statement["subject"][0]["digest"]["sha256"] == digest
    assert key_path().stat().st_mode & 0o077 == 0


def test_weights_and_manifest_rehashed_together_fail_however_signed(cli, run_copy, tmp_path, monkeypatch):
    forge(run_copy)
    result = cli("receipt", run_copy)
    assert (result.code, "it was altered" in result.err) == (2, True)
    with monkeypatch.context() as patched:
        patched.setenv("MINDXTRAIN_SIGNING_KEY", str(tmp_path / "forger.pem"))
        envelope = sign_manifest((run_copy / "manifest.json").read_text(), "tiny", own_signer(cli.home))
    (run_copy / "manifest.dsse.json").write_text(envelope)
    result = cli("receipt", run_copy)
    assert (result.code, "not trusted" in result.err) == (2, True)
    assert cli("receipt", run_copy, "--trust", tmp_path / "forger.pub").code == 0


@pytest.mark.parametrize("text", [None, "", "[]", "{}", '{"payload": "", "payloadType": "", "signatures": []}'])
def test_a_removed_or_ruined_signature_fails(cli, run_copy, text):
    path = run_copy / "manifest.dsse.json"
    path.unlink() if text is None else path.write_text(text)
    result = cli("receipt", run_copy)
    assert (result.code, "manifest.dsse.json" in result.err) == (2, True)


def pose_as_1x(run):
    """Other weights under a version 1 manifest, with nothing left that 1.x would not have written."""
    (run / "checkpoint" / "adapter_model.safetensors").write_bytes(b"other weights")
    digests = {
        "config_yaml": digest_file(run / "config.snapshot.yaml"),
        "checkpoint": digest_directory(run / "checkpoint"),
    }
    for entry in run.iterdir():
        if entry.name not in ("checkpoint", "config.snapshot.yaml"):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    (run / "manifest.json").write_text(json.dumps({"run_id": run.name, "base_model": "b", "blake3": digests}))


@pytest.mark.parametrize("known_by", ["its verdict", "the ledger", "its mark"])
def test_a_generation_cannot_pass_for_an_unsigned_run_of_1x(fleet, tmp_path, known_by):
    name = "one" if known_by == "the ledger" else "shuffled"
    if known_by == "its mark":
        (fleet.run_folder(name) / "manifest.json").unlink()
        assert fleet.make(name, "--until", "manifest", data=fleet.home.parent / "shuffled").code == 0
    if known_by != "its verdict":
        shutil.rmtree(fleet.home / "gates")
    pose_as_1x(run := fleet.run_folder(name))
    assert fleet("receipt", shutil.copytree(run, tmp_path / "alone"), "--json").json["signed"] is False
    assert fleet("receipt", run).code == fleet("serve", fleet.recipe, "-c", run / "checkpoint", "--dry-run").code == 2
    (run / "manifest.json").unlink()
    assert fleet("serve", fleet.recipe, "-c", run / "checkpoint", "--dry-run").code == 2


@pytest.mark.slow
def test_weights_under_an_edited_record_are_neither_served_nor_signed(fleet):
    run = fleet.run_folder("shuffled")
    forge(run)
    for name in ("manifest.json", "manifest.dsse.json"):
        (run / name).unlink()
    assert "was edited" in fleet("serve", "-g", "shuffled", "--dry-run").err
    assert (
        fleet.make(
            "shuffled", "--until", "checkpoint", "--set", "incremental.start=base", data=fleet.home.parent / "shuffled"
        ).code
        == 0
    )
    assert (run / "checkpoint" / "adapter_model.safetensors").read_bytes() != b"other weights"


@pytest.mark.parametrize("folder", [".", "checkpoint"])
def test_what_is_no_file_is_reported_as_added(cli, run_copy, folder):
    os.mkfifo(run_copy / folder / "pipe")
    (run_copy / folder / "dangling").symlink_to("nowhere")
    (run_copy / folder / "loop").symlink_to("loop")
    added = json.loads(cli("receipt", run_copy, "--json").out)["added"]
    assert sorted(name.rpartition("/")[2] for name in added) == ["dangling", "loop", "pipe"]


def test_an_auditor_needs_the_public_key(cli, run_copy, tmp_path, monkeypatch):
    (tmp_path / "ours.pub").write_text(cli("key").out.replace("\n", "\r\n"), encoding="utf-8-sig")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "auditor"))
    assert cli("receipt", run_copy).code == 2
    assert cli("receipt", run_copy, "--trust", tmp_path / "ours.pub").code == 0
    assert cli("receipt", run_copy, "--trust", run_copy / "manifest.json").code == 1
    assert not (tmp_path / "auditor").exists()


def test_a_key_inside_the_store_is_refused_before_training(cli, recipe_file, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_SIGNING_KEY", str(cli.home / "key.pem"))
    result = cli("run", recipe_file, "--name", "keyed")
    assert (result.code, "lies in the store" in result.err, cli.run_folder("keyed").exists()) == (1, True, False)
