"""Holds many clients at once against `mindxtrain api`, on a home whose champion is served."""

import argparse
import asyncio
import time
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.api_server import api_server
from benchmarks.report import table
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.text import percentiles

JOBS, KEY = "/v1/training/jobs", "benchmark"


async def _hold(url: str, clients: int, seconds: float, method: str, path: str, body: Any) -> list[object]:
    """Each client has its own connection, and asks again as soon as it has its answer."""
    times: list[int] = []
    faults: list[Exception] = []

    async def one(client: httpx2.AsyncClient) -> None:
        async with client:
            while (began := time.perf_counter()) < start + seconds:
                try:
                    (await client.request(method, path, json=body)).raise_for_status()
                    times.append(round(1000 * (time.perf_counter() - began)))
                except httpx2.HTTPError as error:
                    faults.append(error)

    settings: dict[str, Any] = {"headers": {"Authorization": f"Bearer {KEY}"}, "timeout": 600, "trust_env": False}
    opened = [httpx2.AsyncClient(base_url=url, **settings) for _ in range(clients)]
    start = time.perf_counter()
    await asyncio.gather(*map(one, opened))
    spread, rate = percentiles(times), len(times) / (time.perf_counter() - start)
    return [len(times), len(faults), f"{rate:.1f}", spread.get("median"), spread.get("p99")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.api", description=__doc__)
    parser.add_argument("--home", type=Path, default=Path("out"), help="20 cancelled jobs are added to it")
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    variables = {"MINDXTRAIN_API_KEY": KEY, "MINDXTRAIN_BACKEND": "served"}
    with api_server(options.home.absolute(), [], variables) as url:
        with httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=90, trust_env=False
        ) as api:
            if api.get("/readyz").status_code != 200:
                parser.error("No model is served. Run `mindxtrain serve --to local` first.")
            for _ in range(20):
                job = api.post(JOBS, json={"recipe": "quickstart"}).raise_for_status().json()["job_id"]
                api.post(f"{JOBS}/{job}/cancel")
        time.sleep(30)  # The daemon is still loading the code.
        chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "stream": True}
        cases = {
            "/health": ("GET", "/health", None),
            "one job": ("GET", f"{JOBS}/{job}", None),
            "all jobs": ("GET", JOBS, None),
            "a job's events": ("GET", f"{JOBS}/{job}/events", None),
            "chat, 8 tokens streamed": ("POST", "/v1/chat/completions", chat),
        }
        rows = [
            [name, *asyncio.run(_hold(url, options.clients, options.seconds, *case))] for name, case in cases.items()
        ]
    print(f"{this_machine()}\n\n{table(['Route', 'Requests', 'Errors', 'A second', 'Median ms', 'p99 ms'], rows)}")


if __name__ == "__main__":
    main()
