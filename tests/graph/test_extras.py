import subprocess
import sys
from importlib import import_module

import pytest
import yaml
from dagster import Definitions

from tests.fleet import Fleet, write_day, write_recipe
from tests.graphs import build_definitions
from tests.support import REPOSITORY


def test_the_extras_are_jobs_only_when_asked_for(cli, tmp_path, monkeypatch):
    usual = {job.name for job in build_definitions(cli.home).jobs}
    monkeypatch.setenv("MINDXTRAIN_EXTRAS", "1")
    monkeypatch.setenv("MINDXTRAIN_DATASETS_DIR", str(tmp_path))
    definitions = build_definitions(cli.home)
    assert {job.name for job in definitions.jobs} - usual == {
        "script", "imprint", "imprint_bankml", "prompt_test", "classroom", "boardroom", "prove", "research", "anchor",
        "github_push", "droplet_provision", "droplet_sync", "droplet_destroy",
    }  # fmt: skip
    job = definitions.resolve_job_def("script")
    assert job.execute_in_process(
        {"ops": {"run_script": {"config": {"persona": "mentor", "skills": ["bash"]}}}}
    ).success
    assert len((tmp_path / "mentor" / "script.jsonl").read_text().splitlines()) == 10
    with pytest.raises(Exception, match="Did you mean mentor"):
        job.execute_in_process({"ops": {"run_script": {"config": {"persona": "mentr"}}}})


def test_the_workspace_names_the_code_location(cli, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_HOME", str(cli.home))
    (target,) = yaml.safe_load((REPOSITORY / "workspace.yaml").read_text())["load_from"]
    definitions = import_module(target["python_module"]["module_name"]).defs
    Definitions.validate_loadable(definitions)
    assert {"generation", "serve", "stop_serving"} < {job.name for job in definitions.jobs}


@pytest.mark.slow
def test_the_main_job_is_whole_without_the_extras(model_dir, tmp_path):
    fleet = Fleet(tmp_path / "home")
    write_recipe(fleet.recipe, model_dir)
    program = "import sys; sys.modules['mindxtrain_assets.extras'] = None; import mindxtrain_assets.__main__"

    def without_extras(*arguments):
        return subprocess.run(
            [sys.executable, "-c", program, *arguments], env=fleet.environment, capture_output=True, text=True
        )

    made = without_extras("run", fleet.recipe, "--data", write_day(fleet.dreams, 1), "--set", "gate.promote=always")
    assert made.returncode == 0, made.stderr
    assert (
        fleet.states() == {"fleet": "champion"} and without_extras("receipt", fleet.run_folder("fleet")).returncode == 0
    )
    assert "No module named 'mindxtrain_assets.extras" in without_extras("script").stderr
