"""On a disk that has really run full."""

import psutil
import pytest

from benchmarks.daemon import Daemon
from mindxtrain_assets.core.errors import MAKE_ROOM
from tests.fleet import Fleet, write_day, write_recipe


@pytest.fixture
def cramped(history, disk):
    fleet = history.copy_to(disk.path / "fleet")
    (fleet.home / "lineage.duckdb").unlink(missing_ok=True)  # Other tests build it, and reading it needs no room.
    disk.fill()
    return fleet


def test_gc_frees_room_and_leaves_receipts_that_verify(cramped):
    assert cramped("gc", "--keep", 0, "--dry-run").code == 0
    assert (cramped.home / "reserve").exists()
    assert list(cramped("gc", "--keep", 0, "--json").json["freed"]) == ["shuffled"]
    assert not list(cramped.run_folder("shuffled").glob("checkpoint/*.safetensors"))
    assert cramped("receipt", cramped.run_folder("shuffled")).code == 0


def test_a_rollback_works_and_the_reserve_comes_back_with_room(cramped, disk):
    assert cramped("rollback", "--json").json["champion"] == "one"
    assert not (cramped.home / "reserve").exists()
    disk.free()
    assert (cramped("gc").code, (cramped.home / "reserve").exists()) == (0, True)


def test_a_row_can_be_forgotten(cramped):
    row_id = cramped.first_trained_by("two")[0]["row_id"]
    assert cramped("audit", "forget", row_id, "--json").json["champion"] == "one"


@pytest.mark.parametrize("command", [("promote", "shuffled"), ("audit", "sql", "select 1"), ("audit", "report", "two")])
def test_what_needs_room_says_so(cramped, command):
    result = cramped(*command)
    assert (result.code, MAKE_ROOM in result.err) == (1, True)


def test_a_failed_write_of_pytorch_is_blamed_on_the_disk(cramped):
    import torch

    from mindxtrain_assets.pipeline.run_folder import RunFolder

    with pytest.raises(OSError, match="No space left"), RunFolder(cramped.home, "three").workspace() as work:
        torch.save(torch.zeros(100_000), work / "optimizer.pt")


@pytest.mark.slow
@pytest.mark.longest
def test_the_daemon_tells_the_webhook_waits_and_goes_on(disk, tmp_path, model_dir, webhook):
    fleet, log = Fleet(disk.path / "home"), tmp_path / "watch.log"
    arguments = [write_day(fleet.dreams, 1), "--recipe", write_recipe(fleet.recipe, model_dir)]
    with Daemon([*arguments, "--set=train.save_seconds=0", "--webhook", webhook.url], fleet.home, log=log) as daemon:
        daemon.wait_for("checkpoint: step 9/", 600)
        started = psutil.Process(daemon.process.pid).children(recursive=True)
        disk.fill()
        daemon.wait_for("is full, so Dagster is stopped", 300)
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(started, 10)[1])
        disk.free()
        daemon.wait_for("attempt 2", 600)
        step = daemon.wait_for(r"checkpoint: step \d+/", 600)
        daemon.kill()
    assert int(step.partition("checkpoint: step ")[2].partition("/")[0]) > 8
    assert [body["event"] for body in webhook.bodies] == ["disk_full", "failure"]
    assert "hush-hush" not in log.read_text()
