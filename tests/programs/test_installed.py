"""The package as users get it, outside the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import REPOSITORY

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=REPOSITORY).splitlines():
        if os.path.lexists(REPOSITORY / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name, follow_symlinks=False)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "."],
    ):
        call("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    yield folder / "bin"
    shutil.rmtree(folder)


def test_the_wheel_has_one_top_level_package_with_all_data(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"mindxtrain_assets"}
    shipped = call(
        "git",
        "ls-files",
        "-co",
        "--exclude-standard",
        "recipes",
        "dbt_corpus",
        "resources",
        "mindxtrain_assets/*/*",
        cwd=REPOSITORY,
    )
    assert {f"mindxtrain_assets/{name.removeprefix('mindxtrain_assets/')}" for name in shipped.splitlines()} <= names


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_the_main_job(origin, wheel, source, environment, recipe_file, tmp_path):
    call(environment / "pip", "uninstall", "--yes", "mindxtrain")
    package = wheel if origin == "wheel" else f"git+{source.as_uri()}"
    call(environment / "pip", "install", "--constraint", REPOSITORY / "requirements.txt", package)
    plain = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MINDXTRAIN_HOME")}
    made = json.loads(call(environment / "mindxtrain", "run", recipe_file, "--json", cwd=tmp_path, env=plain))
    assert made["manifest"] == "out/runs/tiny/manifest.json"
    assert json.loads(call(environment / "mindxtrain", "receipt", made["manifest"], "--json", cwd=tmp_path))["verified"]
