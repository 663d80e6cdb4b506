import pytest

from mindxtrain_assets.core.errors import GateError, InputError
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.registry import decisions
from tests.fleet import write_day
from tests.support import sets


@pytest.mark.slow
def test_another_projects_champion_is_inherited_only_when_the_recipe_names_it(fleet):
    def start(**changes):
        return fleet.make("next", "--until", "parent", *sets(meta__project="other", **changes))

    assert start().json["starts_from"] == "the base model"
    assert start(incremental__from_project="tests").json["starts_from"] == "two"
    result = start(incremental__from_project="test")
    assert (result.code, "incremental.from_project: test has promoted no" in result.err) == (1, True)


@pytest.mark.slow
def test_each_project_has_its_own_gate_champion_and_rollback(fleet, tmp_path):
    made = fleet.make("theirs", *sets(meta__project="other"), data=write_day(tmp_path / "theirs", 5)).json
    assert made["gate"]["champion"] is None
    assert fleet("promote", "theirs").code == 0
    assert fleet("status", "--json").json["champions"] == {"other": "theirs", "tests": "two"}
    assert "Champion: theirs (other), two (tests)" in fleet("status").out
    assert set(fleet("gc", "--keep", 0, "--json").json["kept"]) == {"one", "two", "theirs"}
    assert len(fleet.lines("audit", "sql", "from generations where state = 'champion'")) == 2
    with pytest.raises(InputError, match="has a champion of its own"):
        Registry(fleet.home).read().champion()

    assert [fleet("rollback", *more).code for more in ([], ["--project", "third"])] == [1, 1]
    assert fleet("rollback", "--project", "other", "--to", "one").code == 4
    assert fleet("rollback", "--to", "one").code == 0
    assert fleet("status", "--json").json["champions"] == {"other": "theirs", "tests": "one"}
    assert fleet("rollback", "--project", "other").code == 0
    assert fleet("status", "--json").json["champions"] == {"tests": "one"}


def test_a_run_never_undoes_a_rollback_by_itself(fleet):
    two = RunFolder(fleet.home, "two")
    fleet("rollback")
    with pytest.raises(GateError, match="undo the rollback of two"):
        decisions.promote(two, is_asked=False)
    assert decisions.promote(two)


@pytest.mark.slow
def test_the_child_of_a_generation_that_was_rolled_back_while_it_trained_waits_for_a_person(fleet, monkeypatch):
    from mindxtrain_assets.stages.checkpoint import build as stage

    def train(job, real=stage.run):
        monkeypatch.setattr(stage, "run", real)
        decisions.rollback(fleet.home)
        return real(job)

    monkeypatch.setattr(stage, "run", train)
    result = fleet.make("three", *sets(gate__promote="always"), data=write_day(fleet.dreams, 3))
    assert (result.json["starts_from"], result.json["gate"]["verdict"]) == ("two", "better")
    assert (fleet.states()["one"], "undo the rollback of two" in result.err) == ("champion", True)
    assert fleet("promote", "three").code == 0
    result = fleet.make("four", *sets(gate__promote="always"), data=write_day(fleet.dreams, 4))
    assert result.json["starts_from"] == "three" and "undo the rollback" not in result.err
