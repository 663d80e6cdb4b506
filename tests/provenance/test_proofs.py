import base64
import json
import shutil

import pytest

from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.proofs import Proof, manifest_subject, sign_proof
from mindxtrain_assets.provenance.signing.keys import signer
from tests.support import Program


def statement_in(path):
    return json.loads(base64.b64decode(json.loads(path.read_text())["payload"]))


@pytest.fixture
def stranger(history, tmp_path, monkeypatch):
    """Asks with nothing but the operator's public key."""
    (key := tmp_path / "operator.pub").write_text(history("key").out)

    def verify(path, *more, trust=True):
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
            asked = ("audit", "verify-proof", path, "--json", *(("--trust", key) if trust else ()), *more)
            result = Program(tmp_path / "nothing")(*asked)
        return result.code, json.loads(result.out)

    return verify


def test_a_proof_covers_ancestors_names_no_other_row_and_holds_for_a_stranger(history, stranger, tmp_path):
    old, new = (history.first_trained_by(name)[0]["row_id"] for name in ("one", "two"))
    every_id = {row["row_id"] for row in history.lines("audit", "rows", "two")}
    for generation, row, included in (("two", old, True), ("one", new, False), ("two", "f" * 32, False)):
        assert history("audit", "prove", generation, row, "-o", path := tmp_path / "proof.json").code == 0
        code, said = stranger(path)
        expected = {"valid": True, "generation": generation, "row_id": row, "included": included}
        assert code == 0 and expected.items() <= said.items() and not said["checked_against"]
        assert said["manifest"] == RunFolder(history.home, generation).manifest_digest
        assert path.stat().st_size < 1500 and {each for each in every_id if each in str(statement_in(path))} <= {row}
    assert stranger(path, "--run", history.run_folder("two"))[1]["checked_against"] == ["two"]
    assert stranger(path, "--run", history.run_folder("one"))[0] == stranger(path, trust=False)[0] == 2


def test_an_edited_or_foreign_file_does_not_hold(history, stranger, tmp_path):
    history("audit", "prove", "two", history.first_trained_by("one")[0]["row_id"], "-o", path := tmp_path / "p.json")
    envelope, lie = json.loads(path.read_text()), statement_in(path)
    lie["predicate"]["included"] = False
    edited = json.dumps(envelope | {"payload": base64.b64encode(json.dumps(lie).encode()).decode()}).encode()
    receipt = (history.run_folder("two") / "manifest.dsse.json").read_bytes()
    for data in (edited, receipt, b"", b"[]", b"\xff\xfe\x00", json.dumps(envelope | {"signatures": []}).encode()):
        path.write_bytes(data)
        code, said = stranger(path)
        assert (code, said["valid"], said["included"]) == (2, False, None)
    path.write_text(json.dumps(envelope, indent=2), encoding="utf-16")
    assert stranger(path)[0] == 0


def test_a_signed_lie_is_caught_by_whoever_has_the_run(history, stranger, tmp_path):
    run, row = RunFolder(history.home, "two"), history.first_trained_by("one")[0]["row_id"]
    lie = Proof(generation="two", checkpoint=run.require("checkpoint").digest, row_id=row, included=False)
    (path := tmp_path / "lie.json").write_text(sign_proof(lie, manifest_subject(run.path), signer(history.home)))
    assert stranger(path)[0] == 0
    code, said = stranger(path, "--run", shutil.copytree(run.path, tmp_path / "handed over"))
    assert code == 2 and "contradict" in said["problems"][0]
    assert history("audit", "verify-proof", path).code == 2


def test_a_certificate_says_what_is_left_until_gc_has_freed_the_tainted_weights(fleet, stranger, tmp_path):
    row, path = fleet.first_trained_by("two")[0]["row_id"], tmp_path / "certificate.json"
    request = fleet("audit", "forget", row, "--purge", "--certificate", path, "--json").json["request"]
    code, said = stranger(path)
    assert (code, said["purged"], said["text_still_in"]) == (0, True, [])
    assert said["left_to_do"] == ["two learned it, and its weights are still stored"]
    assert {each["generation"]: each["included"] for each in said["proofs"]} == {
        "shuffled": False,
        "one": False,
        "two": True,
    }
    assert list(fleet("gc", "--json").json["freed"]) == ["two"]
    assert fleet("audit", "certificate", request, "-o", path).code == 0
    assert stranger(path)[1]["left_to_do"] == []
    assert fleet("audit", "prove", "two", row, "-o", tmp_path / "p.json", "--json").json["included"]
    assert fleet("audit", "certificate", "erasure-0", "-o", path).code == 1
