import os
import shutil
import time

import pytest
from dagster import DagsterRunStatus, build_sensor_context
from dagster._core.test_utils import create_run_for_test

from mindxtrain_assets.clients.webhook import notify
from mindxtrain_assets.data.conversation import row_id
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.registry.watch import row_index
from mindxtrain_assets.registry.watch.decision import Cursor, decide
from mindxtrain_assets.registry.watch.target import Target
from mindxtrain_assets.resources import liveness
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.resources.liveness import alive
from tests.fleet import write_day
from tests.graphs import build_definitions
from tests.support import Program, chat, write_rows


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "dreams" / "ltm").mkdir(parents=True)
    return tmp_path / "dreams"


def decided(watched, cursor=None, later=1e6):
    return decide(watched.parent / "home", Target(str(watched)).recipe(), cursor or Cursor(), time.time() + later)


def test_it_waits_for_dreams_for_enough_distinct_rows_and_for_quiet(watched):
    assert "no dreams yet" in decided(watched)[1]
    path = write_rows(watched / "ltm/ann/20260101_020000_training.jsonl", [chat("q", "a")] * 50)
    assert "1 new distinct rows" in decided(watched)[1]
    write_day(watched, 2)
    os.utime(path, (0, 0))
    cursor, reason = decided(watched, later=599)
    assert "for quiet" in reason
    cursor, reason = decided(watched, cursor, later=601)
    assert (reason, cursor.new_rows) == (None, 65)
    assert cursor.generation.startswith("quickstart-20260102-1000-")


def test_the_name_follows_the_rows_and_nothing_else(watched):
    name = decided(write_day(watched, 2))[0].generation
    path = watched / "ltm/ann/20260102_020000_training.jsonl"
    path.write_text(path.read_text() * 2 + '{"messages": [{"role": "us')
    assert decided(watched)[0].generation == name
    assert decided(write_day(watched, 1))[0].generation != name


def test_unchanged_files_are_not_read_again_and_a_slow_count_goes_on(watched, monkeypatch):
    write_day(watched, 1)
    with monkeypatch.context() as patched:
        patched.setattr(row_index, "BUDGET_SECONDS", -1)
        cursor, reason = decided(watched)
    assert "Still counting" in reason
    assert decided(watched, cursor)[0].new_rows == 64
    monkeypatch.setattr(row_index, "read_rows", None)
    assert decided(watched)[0].new_rows == 64


def test_a_forgotten_row_is_not_new_under_its_id_or_its_former_one(watched):
    labelled = {"prompt": "q", "completion": "a", "label": False}
    write_rows(watched / "ltm/ann/20260101_020000_training.jsonl", [labelled, chat("r", "b"), chat("s", "c")])
    assert decided(watched)[0].new_rows == 3
    for row in (chat("q", "a"), chat("r", "b")):
        Ledger(watched.parent / "home").append("tombstone", row_id=row_id(row))
    assert decided(watched)[0].new_rows == 1


class Ticker:
    """The real sensor on a real instance, with runs that are only recorded. Each tick is a restart."""

    def __init__(self, fleet, instance):
        self.definitions, self.instance = build_definitions(fleet.home), instance

    def __call__(self):
        with build_sensor_context(
            instance_ref=self.instance.get_ref(), definitions=self.definitions, resources=self.definitions.resources
        ) as context:
            tick = self.definitions.resolve_sensor_def("dreams").evaluate_tick(context)
        return tick.run_requests[0] if tick.run_requests else tick.skip_message

    def start(self, request):
        return create_run_for_test(self.instance, "generation", tags=request.tags, status=DagsterRunStatus.STARTED)


@pytest.fixture
def tick(fleet, webhook, monkeypatch):
    settings = Target(str(fleet.dreams), str(fleet.recipe), ("watch.max_attempts=2",)).to_environment()
    for name, value in (settings | {"MINDXTRAIN_WEBHOOK_URL": webhook.url}).items():
        monkeypatch.setenv(name, value)
    with open_instance(fleet.home) as instance:
        yield Ticker(fleet, instance)


def die_in(fleet, run):
    with alive(fleet.home, run.run_id):
        left = shutil.copytree(fleet.home / "locks", fleet.home / "left")
    shutil.copytree(left, fleet.home / "locks", dirs_exist_ok=True)
    shutil.rmtree(left)


def test_a_run_just_before_or_after_its_steps_is_not_taken_for_killed(tick, fleet, webhook, monkeypatch):
    write_day(fleet.dreams, 3)
    run = tick.start(tick())
    assert "one generation at a time" in tick()
    with alive(fleet.home, run.run_id):
        assert "one generation at a time" in tick()
    assert ("one generation at a time" in tick(), webhook.bodies) == (True, [])
    monkeypatch.setattr(liveness, "SILENT_SECONDS", 0)
    assert tick().run_key.endswith("/2")


def test_a_killed_run_is_tried_again_a_bounded_number_of_times(tick, fleet, webhook):
    assert "0 new distinct rows since two" in tick()
    write_day(fleet.dreams, 3)
    first = tick()
    die_in(fleet, tick.start(first))
    second = tick()
    assert (second.partition_key, second.run_key != first.run_key) == (first.partition_key, True)
    die_in(fleet, tick.start(second))
    assert "failed 2 times" in tick() and "process ended before the run" in tick()
    assert [(body["event"], body["will_retry"]) for body in webhook.bodies] == [("failure", True), ("failure", False)]
    write_day(fleet.dreams, 4)
    assert tick().partition_key != first.partition_key


def test_trouble_is_a_reason_and_never_an_error(tick, fleet):
    (fleet.dreams / "ltm/ann/20260103_020000_training.jsonl").write_text('[\n{"prompt": "a", "completion"')
    assert "20260103_020000_training.jsonl:2" in tick()
    (fleet.home / "ledger.jsonl").write_text("x")
    assert "ledger is damaged" in tick()
    fleet.dreams.rename(fleet.dreams.with_name("moved"))
    assert "does not exist" in tick()


def test_a_failing_webhook_is_tried_again_and_its_address_is_never_shown(webhook, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_WEBHOOK_URL", webhook.url)
    webhook.status, warnings = 503, []
    notify("failure", "g", "text", warnings.append)
    assert (len(webhook.bodies), "HTTP 503" in warnings[0], "hush" in warnings[0]) == (3, True, False)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--webhook", "hush"], "is not an address"),
        (["--set", "watch.quiet=1"], "quiet_seconds"),
        (["--recipe", "x"], "x:"),
    ],
)
def test_bad_settings_stop_the_command_at_once(watched, more, message):
    result = Program(watched.parent / "home")("watch", watched, *more)
    assert (result.code, message in result.err, "hush" in result.err) == (1, True, False)
