import json
import shutil
from types import SimpleNamespace

from tests.support import Program, sets


def results(result):
    return {each["check"]: (each["result"], each["detail"]) for each in json.loads(result.out)["checks"]}


def test_a_sound_setup_passes_and_nothing_is_stored(recipe_file, first, tmp_path):
    result = Program(tmp_path / "home")("doctor", recipe_file, "--json")
    assert result.code == 0 and {outcome for outcome, _ in results(result).values()} == {"ok"}
    assert not list(tmp_path.iterdir())


def test_every_fault_is_listed_at_once(cli, recipe_file, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    monkeypatch.setenv("MINDXTRAIN_FORCE_CPU", "1")
    changes = sets(model__name=tmp_path, data__path=tmp_path / "gone", hardware__gpus=8, train__backend="primus")
    result = cli("doctor", recipe_file, "--json", *changes)
    failed = {check: detail for check, (outcome, detail) in results(result).items() if outcome == "failed"}
    assert result.code == 1 and {"gpu", "model", "data", "disk"} <= set(failed) and "--cluster" in failed["gpu"]
