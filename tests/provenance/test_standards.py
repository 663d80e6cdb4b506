"""Each standard is checked by its own official tool."""

import json

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from model_signing import verifying

from mindxtrain_assets.core.hashing import digest_directory


def verify_model(folder, signature, key):
    verifying.Config().use_elliptic_key_verifier(public_key=key).verify(folder, signature)


def test_a_release_and_a_report_carry_both(fleet, tmp_path):
    (key := tmp_path / "key.pub").write_text(fleet("key").out)
    assert fleet("publish", "--out", release := tmp_path / "release", "--force").code == 0
    assert fleet("audit", "report", "two", "-o", tmp_path / "two.html", "--attachments").code == 0
    verify_model(fleet.run_folder("two") / "checkpoint", tmp_path / "two.model.sig", key)
    verify_model(release, release / "model.sig", key)
    bom = (release / "bom.cdx.json").read_text()
    assert bom == (tmp_path / "two.bom.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_7).validate_str(bom) is None
    model = json.loads(bom)["metadata"]["component"]
    assert model["hashes"][0]["content"] == digest_directory(fleet.run_folder("two") / "checkpoint")
    assert str(tmp_path.parent) not in bom and "training.jsonl" not in bom
    with (release / "adapter_model.safetensors").open("ab") as weights:
        weights.write(b" ")
    with pytest.raises(ValueError, match="adapter_model"):
        verify_model(release, release / "model.sig", key)


def test_an_ed25519_key_still_signs_and_rotating_brings_the_model_signature(fleet, tmp_path, monkeypatch):
    (first := tmp_path / "first.pub").write_text(fleet("key").out)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("MINDXTRAIN_SIGNING_KEY", str(old := tmp_path / "old.pem"))
    old.write_bytes(
        Ed25519PrivateKey.generate().private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    assert fleet("key", "trust", first).code == 0
    before = fleet("publish", "--out", tmp_path / "before", "--force")
    assert before.code == 0 and "key rotate" in before.err and not (tmp_path / "before" / "model.sig").exists()
    (key := tmp_path / "key.pub").write_text(fleet("key", "rotate").out)
    assert fleet("publish", "--out", after := tmp_path / "after", "--force").code == 0
    verify_model(after, after / "model.sig", key)
    assert fleet("receipt", tmp_path / "before").code == fleet("audit", "ledger").code == 0
