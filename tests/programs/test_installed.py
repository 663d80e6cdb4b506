"""The package as users get it, outside the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.core.version import build_version, code_identity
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


def declared():
    """The installed distributions that the package needs without extras, at any depth."""
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    waiting, found = list(map(Requirement, listed)), set()
    while waiting:
        wanted = waiting.pop()
        for name, extra in {(canonicalize_name(wanted.name), extra) for extra in ("", *wanted.extras)} - found:
            found.add((name, extra))
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += [each for each in needs if not each.marker or each.marker.evaluate({"extra": extra})]
    return [metadata.distribution(name) for name in {name for name, _ in found}]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The dependencies are linked in, since unpacking them again takes minutes. pip still checks each version."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    (packages,) = folder.glob("lib/*/site-packages")
    for each in declared():
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not os.path.lexists(packages / top):
                (packages / top).symlink_to(each.locate_file(top))
    return folder / "bin"


def test_the_wheel_has_one_top_level_package_with_all_data(wheel, tmp_path):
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
    zipfile.ZipFile(wheel).extractall(tmp_path)
    assert build_version().endswith(f"+{code_identity(tmp_path / 'mindxtrain_assets')}")


@pytest.mark.longest
def test_the_wheel_and_git_install_the_same_files_which_run_the_main_job(
    wheel, source, environment, recipe_file, tmp_path
):
    installed = []
    for package in (f"git+{source.as_uri()}", wheel):
        call(environment / "pip", "uninstall", "--yes", "mindxtrain")
        call(environment / "pip", "install", "--no-compile", "--constraint", REPOSITORY / "requirements.txt", package)
        installed.append(digest_files(next(environment.parent.glob("lib/*/site-packages/mindxtrain_assets"))))
    assert installed[0] == installed[1]
    plain = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MINDXTRAIN_HOME")}
    made = json.loads(
        call(
            environment / "mindxtrain",
            "run",
            recipe_file,
            "--set=autotune.enabled=false",
            "--json",
            cwd=tmp_path,
            env=plain,
        )
    )
    assert made["manifest"] == "out/runs/tiny/manifest.json"
    assert json.loads(call(environment / "mindxtrain", "receipt", made["manifest"], "--json", cwd=tmp_path))["verified"]
