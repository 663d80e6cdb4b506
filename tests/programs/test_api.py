"""The real `mindxtrain api`, with Dagster's daemon behind it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest

from benchmarks.api_server import api_server
from tests.fleet import write_day, write_recipe
from tests.services import completion, service, still_running
from tests.support import Program

pytestmark = pytest.mark.slow
JOBS, KEY = "/v1/training/jobs", {"Authorization": "Bearer sesame"}


def events(api, job):
    with api.stream("GET", f"{JOBS}/{job['job_id']}/events") as reply:
        yield from (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


def test_a_job_resumes_after_a_restart_another_is_cancelled_and_the_schema_holds(tmp_path, model_dir):
    home, text = tmp_path / "home", write_recipe(tmp_path / "recipe.yaml", model_dir).read_text()
    text = text.replace("source: synthetic", f"source: mindx_dreams\n  path: {write_day(tmp_path / 'dreams', 1)}")
    arguments, variables = ["--root", model_dir, "--root", tmp_path / "dreams"], {"MINDXTRAIN_API_KEY": "sesame"}
    before = psutil.Process().children(recursive=True)
    with api_server(home, arguments, variables) as url, httpx2.Client(base_url=url, headers=KEY, timeout=300) as api:
        job = api.post(JOBS, json={"config_yaml": text}).json()
        assert next(event for event in events(api, job) if event["kind"] == "log")["line"].startswith("recipe")
        started = set(psutil.Process().children(recursive=True)) - set(before)
    assert not still_running(started) and b"\x1b" not in (home / "dagster" / "standby.log").read_bytes()

    with service(lambda request: completion(request, "hi")) as backend:
        variables |= {"MINDXTRAIN_BACKEND": "openai_compat", "MINDXTRAIN_OPENAI_BASE_URL": backend.url}
        with (
            api_server(home, arguments, variables) as url,
            httpx2.Client(base_url=url, headers=KEY, timeout=300) as api,
        ):
            long = api.post(JOBS, json={"config_yaml": text.replace("epochs: 12", "epochs: 100")}).json()
            seen = list(events(api, job))
            assert seen[-1]["status"] == "succeeded" and {event["kind"] for event in seen} >= {"log", "step", "eval"}
            assert Program(home)("receipt", api.get(f"{JOBS}/{job['job_id']}").json()["manifest_path"]).code == 0
            assert api.get(f"/coach/api/receipt/{job['job_id']}").json()["verified"]

            assert next(event for event in events(api, long) if event["kind"] == "log")
            with ThreadPoolExecutor() as pool:
                assert any(
                    reply.json()["cancelled"] for reply in pool.map(api.post, [f"{JOBS}/{long['job_id']}/cancel"] * 2)
                )
            assert list(events(api, long))[-1]["status"] == "cancelled"

            # A schema cannot say that exactly one of three keys must hold a valid recipe.
            check = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--checks", "all"]
            check += ["--exclude-checks", "positive_data_acceptance", "-H", "Authorization: Bearer sesame"]
            check += ["--seed", "1", "--max-examples", "5", "--generation-database", "none", "--no-color"]
            check += ["--request-timeout", "120", "--max-response-time", "120"]
            done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout[-6000:]
