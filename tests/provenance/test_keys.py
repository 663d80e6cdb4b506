import json
import shutil

import pytest

from mindxtrain_assets.core.home import config_folder
from mindxtrain_assets.provenance.signing.keys import key_path


@pytest.fixture
def own_config(history, tmp_path, monkeypatch):
    shutil.copytree(config_folder(), tmp_path / "config" / "mindxtrain")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.mark.parametrize("is_lost", [True, False])
def test_after_a_rotation_all_that_the_old_key_signed_verifies(fleet, own_config, is_lost):
    old = fleet("key").out
    if is_lost:
        key_path().unlink()
        for command in ("key", "rollback"):
            assert ((result := fleet(command)).code, "is missing" in result.err) == (1, True)
        assert key_path().with_suffix(".pub").read_text() == old
        assert fleet("receipt", fleet.run_folder("two")).code == fleet("status").code == 0
    assert fleet("key", "rotate").out == fleet("key").out != old
    assert (
        fleet("rollback").code == fleet("receipt", fleet.run_folder("two")).code == fleet("audit", "ledger").code == 0
    )
    assert len(list(config_folder().glob("*.pem.retired-*"))) == (0 if is_lost else 1)


def test_a_copied_home_is_intact_answers_questions_and_decides_nothing_until_trusted(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    status = fleet("status", "--json")
    assert (status.code, "not yet trusted" in status.err, "damaged" in status.out + status.err) == (2, True, False)
    assert json.loads(status.out)["champion"] == "two"
    receipt = fleet("receipt", fleet.run_folder("two"), "--json")
    assert (receipt.code, [json.loads(receipt.out)[key] for key in ("intact", "verified")]) == (2, [True, False])
    assert fleet.lines("audit", "sql", "select count(*) n from generations") == [{"n": 3}]
    for command in (["rollback"], ["serve", "--dry-run"], ["audit", "repair"], ["gc"]):
        assert ((result := fleet(*command)).code, "not yet trusted" in result.err) == (4, True)
    assert fleet("key", "trust", *fleet.home.glob("keys/*.pub")).code == 0
    assert fleet("status").code == fleet("rollback").code == 0
