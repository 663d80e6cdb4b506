import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
import yaml
from hypothesis import HealthCheck, settings

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.collector import collect_rarely
from mindxtrain_assets.core.home import config_folder
from mindxtrain_assets.data.synthetic import write_sample_corpus
from tests import forked
from tests.disk import small_disk
from tests.fleet import build_fleet
from tests.quick_history import kept_sqlite_connections
from tests.services import completion, service
from tests.support import Program, save_model
from tests.tasks import School

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Each artifact and Dagster event is flushed, so files go to memory if there is room. --basetemp keeps them."""
    collect_rarely()
    os.environ["OMP_NUM_THREADS"] = "1"  # Tiny models gain nothing from more, and tests share the cores.
    with suppress(OSError):
        shared = os.statvfs("/dev/shm")
        room = min(shared.f_bavail * shared.f_frsize, psutil.virtual_memory().available)
        if room > 12e9 and not (config.option.basetemp or shared.f_flag & os.ST_NOEXEC):
            config.option.basetemp = folder = tempfile.mkdtemp(prefix="mindxtrain-tests-", dir="/dev/shm")
            config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_collection_modifyitems(items):
    """The longest go first, so that no core idles at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("programs", "cluster", "selftest"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program and library, so there a test that misses one fails."""
    report = yield
    if report.skipped and os.environ.get("CI") and re.search("not on PATH|could not import", str(report.longrepr)):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """Keeps the tests away from the user's keys, servers and services."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        for name in list(os.environ):
            if name.startswith(
                (
                    "MINDXTRAIN_",
                    "AUTOMINDX_",
                    "LIGHTHOUSE_",
                    "IPFS_",
                    "BANKML_",
                    "OLLAMA_",
                    "GITHUB_",
                    "DROPLET_",
                    "AMD_DEV_",
                )
            ):
                patch.delenv(name)
        patch.setenv("MINDXTRAIN_BACKEND", "served")
        patch.setenv("MINDXTRAIN_VOICE_MODEL", "lexical")
        yield


@pytest.fixture(scope="session", autouse=True)
def mei_in_this_process():
    """A process of its own spends longer on imports than on a tiny model. Tests of real programs still start one."""

    def measure(task, _):
        from mindxtrain_assets.stages.mei_score.measure import InProcess

        return json.loads(json.dumps(InProcess(task).measure()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mindxtrain_assets.stages.mei_score.build.measure_apart", measure)
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_history():
    with kept_sqlite_connections():
        yield


@pytest.fixture(autouse=True)
def tombstones_end_with_their_test(own_settings):
    """They hold for every copy of a home, and the tests copy a few homes many times."""
    kept = config_folder() / "tombstones"
    yield
    shutil.rmtree(kept, ignore_errors=True)


@pytest.fixture(autouse=True)
def usual_recursion_limit():
    """Importing eth_account raises it so far that deeply nested JSON would overflow the C stack in a later test."""
    before = sys.getrecursionlimit()
    yield
    sys.setrecursionlimit(before)


@pytest.fixture(autouse=True)
def servers_can_be_ended():
    """A test that executes a Dagster job itself may leave SIGTERM ignored, which a server would inherit."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def dreams(tmp_path_factory):
    return write_sample_corpus(tmp_path_factory.mktemp("dreams"))


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory, model_dir, dreams):
    path = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
    recipe = {
        "meta": {"project": "tests", "run_name": "tiny"},
        "hardware": {"gpus": 0},
        "autotune": {"budget_seconds": 300},
        "model": {"name": str(model_dir)},
        "data": {"source": "mindx_dreams", "path": str(dreams), "seq_len": 512, "max_samples": 48},
        "train": {
            "backend": "trl_cpu",
            "optimizer": {"lr": 0.01},
            "schedule": {"epochs": 2},
            "batch": {"per_device": 4, "grad_accum": 2},
            "gradient_checkpointing": False,
        },
        "eval": {"holdout": {"max_prompts": 6, "max_new_tokens": 12}},
        "mei": {"context_tiers": [32, 4096], "requests": 2, "new_tokens": 4},
    }
    path.write_text(yaml.safe_dump(recipe))
    return path


@pytest.fixture(scope="session")
def cli(tmp_path_factory):
    """One home for the session, so that generations reuse each other's artifacts. Its path is awkward."""
    return Program(tmp_path_factory.mktemp("it's a höme"))


@pytest.fixture(scope="session")
def first(cli, recipe_file):
    """What `run --json` printed for the finished generation `tiny`. Tests must not change its folder."""
    return cli("run", recipe_file, "--json").json


@pytest.fixture(scope="session")
def first_folder(cli, first):
    return cli.run_folder("tiny")


@pytest.fixture
def run_copy(first_folder, tmp_path):
    copy = shutil.copytree(first_folder, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    return copy


@pytest.fixture(scope="session")
def history(tmp_path_factory, model_dir):
    """Three generations and two promotions. Tests must not change it."""
    return build_fleet(tmp_path_factory.mktemp("fleet"), model_dir)


@pytest.fixture
def fleet(history, tmp_path):
    return history.copy_to(tmp_path / "fleet")


@pytest.fixture
def forked_ranks(monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.stages.checkpoint.build.train_together", forked.train_together)


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


@pytest.fixture(scope="session")
def school(tmp_path_factory, model_dir):
    return School(tmp_path_factory.mktemp("school") / "home").open(model_dir)


@pytest.fixture
def webhook():
    """A loopback server that keeps the bodies it is sent, and answers with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/T0/hush-hush"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def kubo(tmp_path_factory):
    if not shutil.which("ipfs"):
        pytest.skip("kubo's ipfs is not on PATH")
    repository = tmp_path_factory.mktemp("kubo")
    environment = os.environ | {"IPFS_PATH": str(repository), "IPFS_TELEMETRY": "off"}

    def ipfs(*arguments):
        return subprocess.check_output(["ipfs", *map(str, arguments)], env=environment, text=True).strip()

    ipfs("init", "--profile", "test")
    with subprocess.Popen(["ipfs", "daemon", "--offline"], env=environment, stdout=subprocess.DEVNULL) as daemon:
        try:
            while not (repository / "gateway").exists():
                assert daemon.poll() is None
                time.sleep(0.1)
            yield ipfs, (repository / "gateway").read_text().strip()
        finally:
            daemon.terminate()


@pytest.fixture
def judges(monkeypatch):
    """An OpenAI-compatible server. `says` gives each model's reply, or a function of the request; others get 404."""

    def answer(request):
        said = server.says.get(request.json["model"])
        return completion(request, said(request) if callable(said) else said) if said else (404, {"error": "no model"})

    with service(answer) as server:
        server.says = {"yes": "Sound. VERDICT: APPROVE", "no": "Weak.\nverdict: reject", "mumble": "I cannot approve."}
        monkeypatch.setenv("MINDXTRAIN_OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("MINDXTRAIN_OPENAI_API_KEY", "gavel")
        yield server


@pytest.fixture
def ollama(tmp_path, monkeypatch):
    if not shutil.which("ollama"):
        pytest.skip("ollama is not on PATH")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")
    own = {"HOME": str(tmp_path), "OLLAMA_MODELS": str(tmp_path / "models"), "OLLAMA_NO_CLOUD": "1"}
    with (tmp_path / "ollama.log").open("w") as log:
        server = subprocess.Popen(["ollama", "serve"], env=os.environ | own, stdout=log, stderr=log)
    while subprocess.run(["ollama", "list"], capture_output=True).returncode:
        assert server.poll() is None
        time.sleep(0.2)
    yield lambda *arguments: subprocess.check_output(["ollama", *arguments], text=True)
    server.terminate()
    server.wait()
