import os
import shutil
import subprocess
import tempfile

import pytest

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.resources.instance import open_instance
from tests.graphs import record_as_before_2_1
from tests.support import REPOSITORY
from tests.tasks import School

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres(monkeypatch):
    if not shutil.which("initdb"):
        pytest.skip("initdb is not on PATH")
    port, user = str(free_port()), "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def call(*words):
            return subprocess.run(words, user=user, cwd=folder, check=True, capture_output=True, text=True).stdout

        if user:
            shutil.chown(folder, user)
        call("initdb", "--no-sync", "-U", "dagster", "-E", "UTF8", "-A", "trust", "data")
        call("pg_ctl", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            call("createdb", *(login := ["-h", "127.0.0.1", "-p", port, "-U", "dagster"]), "dagster")
            for name, value in {"HOST": "127.0.0.1", "PORT": port, "PASSWORD": "unused"}.items():
                monkeypatch.setenv(f"DAGSTER_PG_{name}", value)
            yield lambda: call("pg_dump", *login, "dagster")
        finally:
            call("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def test_the_instance_of_deploy_runs_on_postgres_and_a_purge_reaches_it(postgres, model_dir, tmp_path):
    site = School(tmp_path / "home").open(model_dir)
    (site.home / "dagster").mkdir(parents=True)
    shutil.copy(REPOSITORY / "deploy/settings/dagster.yaml", site.home / "dagster")
    assert site.run("stored", "chat", until="dream_corpus").json["rows"]["trained"]
    with open_instance(site.home) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]
    assert not list(site.home.glob("dagster/**/*.db"))
    shown = site("audit", "rows", "stored").out.split()[0]
    assert "[user]" not in postgres()
    with open_instance(site.home) as instance:
        record_as_before_2_1(instance, "Zoe")
    assert "[user]" in postgres()
    assert site("audit", "forget", shown, "--purge").code == 0
    assert "[user]" not in postgres() and "Erased by a purge" in postgres()
