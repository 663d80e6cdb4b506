"""Days of dreams under the real daemon, with a half-written file, a killed daemon and a full disk."""

import os

import psutil
import pytest

from benchmarks.daemon import SETTLED, Daemon
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.resources.instance import open_instance
from tests.fleet import Fleet, write_day, write_recipe
from tests.services import still_running
from tests.support import sets

pytestmark = pytest.mark.slow

# Python imports this in every process of the daemon. It fails one write, and needs no right to mount a disk.
FULL_DISK = """
import os
real = os.fsync
def fsync(descriptor):
    if os.path.exists(os.environ["FULL"]) and "/staging/checkpoint" in os.readlink(f"/proc/self/fd/{descriptor}"):
        os.unlink(os.environ["FULL"])
        raise OSError(28, "No space left on device")
    real(descriptor)
os.fsync = fsync
"""


@pytest.mark.longest
def test_three_days_with_faults(tmp_path, model_dir, webhook):
    fleet = Fleet(tmp_path / "home")
    (fleet.dreams / "ltm").mkdir(parents=True)
    (tmp_path / "sitecustomize.py").write_text(FULL_DISK)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    faults = {"PYTHONPATH": path, "FULL": str(tmp_path / "full")}
    arguments = [fleet.dreams, "--recipe", write_recipe(fleet.recipe, model_dir), "--webhook", webhook.url]
    arguments += sets(watch__quiet_seconds=10, train__save_seconds=0)

    with Daemon(arguments, fleet.home, faults) as daemon:
        daemon.wait_for("no dreams yet", 300)
        assert "already runs" in fleet("watch", *arguments).err
        write_day(fleet.dreams, 1)
        with (fleet.dreams / "ltm/ann/20260101_100000_training.jsonl").open("a") as file:
            file.write('{"messages": [{"role": "user", "con')
        (tmp_path / "full").touch()
        assert "0 new distinct rows" in daemon.settle(600)
        write_day(fleet.dreams, 2)
        daemon.wait_for("for quiet", 60)
        daemon.wait_for("checkpoint: step 9/", 600)
        daemon.kill()
    with Daemon(arguments, fleet.home, faults) as daemon:
        assert "0 new distinct rows" in daemon.wait_for(SETTLED, 600)
        write_day(fleet.dreams, 3, shuffled=True)
        assert "which was worse" in daemon.settle(600)

    one, two, three = fleet("status", "--json").json["generations"]
    assert [each["state"] for each in (one, two, three)] == ["former champion", "champion", "not promoted"]
    assert [each["parent"] for each in (one, two, three)] == [None, one["name"], two["name"]]
    records = [read_json(fleet.run_folder(each["name"]) / "manifest.json")["lineage"]["assets"] for each in (one, two)]
    assert records[0]["dream_snapshot"]["summary"]["unreadable"] == 1
    assert records[1]["checkpoint"]["summary"]["resumed_after_step"] >= 8
    assert [body["event"] for body in webhook.bodies] == ["failure", "promotion"] * 2
    assert "No space left" in webhook.bodies[0]["text"]
    assert not [
        text for text in ("hush-hush", "STEP_OUTPUT", "Checking for new runs") if text in daemon.log.read_text()
    ]
    with open_instance(fleet.home) as instance:
        assert [run.status.value for run in instance.get_runs()][::-1] == [*["FAILURE", "SUCCESS"] * 2, "SUCCESS"]
    assert [fleet("receipt", fleet.run_folder(each["name"])).code for each in (one, two, three)] == [0] * 3


@pytest.mark.longest
def test_sigterm_ends_a_training_and_the_next_start_resumes_it(tmp_path, model_dir, webhook):
    fleet = Fleet(tmp_path / "home")
    arguments = [write_day(fleet.dreams, 1), "--recipe", write_recipe(fleet.recipe, model_dir)]
    arguments += ["--webhook", webhook.url, *sets(train__save_seconds=0, watch__max_attempts=1)]
    arguments += sets(train__schedule__epochs=20)
    with Daemon(arguments, fleet.home) as daemon:
        daemon.wait_for(r"checkpoint: step [1-9]\d/", 600)
        started = psutil.Process(daemon.process.pid).children(recursive=True)
    assert (daemon.process.returncode, still_running(started)) == (0, [])
    with Daemon(arguments, fleet.home) as daemon:
        daemon.wait_for(SETTLED, 600)
    (made,) = fleet("status", "--json").json["generations"]
    records = read_json(fleet.run_folder(made["name"]) / "manifest.json")["lineage"]["assets"]
    assert records["checkpoint"]["summary"]["resumed_after_step"] >= 8
    assert "failure" not in [body["event"] for body in webhook.bodies] and "\x1b" not in daemon.log.read_text()
