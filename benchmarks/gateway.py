"""Measures a gateway on a home with two champions in a row: the time that it adds, and requests lost in swaps.

The added time is that of a teacher which answers at once, asked through the gateway and directly.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx2
import uvicorn
from openai import OpenAI, OpenAIError
from starlette.responses import JSONResponse

from benchmarks.report import table
from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.home import home
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.signing.ledger import Ledger

ASKED = {"model": "any", "messages": [{"role": "user", "content": "note 1: cache"}], "max_tokens": 8}


@contextmanager
def gateway(own_home: Path, *arguments: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "mindxtrain_assets", "gateway", "--port", str(port), *arguments]
    with subprocess.Popen(command, env=os.environ | {"MINDXTRAIN_HOME": str(own_home)}) as program:
        try:
            while not _answering(url):
                assert program.poll() is None
                time.sleep(0.2)
            yield url
        finally:
            program.terminate()


def _answering(url: str) -> str | None:
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/health", trust_env=False).json()["backend_model"]
    return None


def added_time(requests: int) -> list[list[str]]:
    choice = {"index": 0, "message": {"role": "assistant", "content": "cache " * 50}, "finish_reason": "stop"}
    config = uvicorn.Config(JSONResponse({"choices": [choice]}), port=free_port(), lifespan="off", log_level="error")
    threading.Thread(target=uvicorn.Server(config).run, daemon=True).start()
    teacher, rows = f"http://127.0.0.1:{config.port}", []
    for more in ((), ("--capture",)):
        with tempfile.TemporaryDirectory() as empty, gateway(Path(empty), "--teacher", f"{teacher}/v1", *more) as url:
            times: dict[str, list[float]] = {teacher: [], url: []}
            with httpx2.Client(trust_env=False) as client:
                for address in [*times] * requests:
                    start = time.perf_counter()
                    client.post(f"{address}/v1/chat/completions", json=ASKED).raise_for_status()
                    times[address].append(1000 * (time.perf_counter() - start))
        rows.append(
            [f"median ms added{', capturing' if more else ''}", f"{median(times[url]) - median(times[teacher]):.1f}"]
        )
    return rows


@contextmanager
def streaming(url: str, clients: int) -> Iterator[Counter[str]]:
    """Counts whole answers by model, and failures, of clients that never retry."""
    counts, ending = Counter[str](), threading.Event()

    def ask() -> None:
        client = OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=httpx2.Client(trust_env=False))
        while not ending.wait(0.05):
            try:
                chunks = list(client.chat.completions.create(**ASKED, stream=True))  # type: ignore[call-overload]
                counts[chunks[0].model if chunks[-1].choices[0].finish_reason else "failed"] += 1
            except (OpenAIError, httpx2.HTTPError, IndexError):
                counts["failed"] += 1

    threads = [threading.Thread(target=ask) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield counts
    finally:
        ending.set()
        for thread in threads:
            thread.join()


def swap(own_home: Path, url: str, times: int) -> None:
    """Promotes the last two champions in turn, each once the other answers."""
    last_two = Registry(own_home).read().line[-2:]
    for number in range(times):
        entry = last_two[number % 2]
        Ledger(own_home).append("promotion", "a benchmark", generation=entry.generation, details=entry.details)
        deadline = time.monotonic() + 600
        while _answering(url) != entry.generation:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("--swaps", type=int, default=0, help="of MINDXTRAIN_HOME, whose ledger records each")
    parser.add_argument("--requests", type=int, default=1000)
    options = parser.parse_args()
    rows = added_time(options.requests)
    if options.swaps:
        with gateway(home()) as url, streaming(url, 20) as counts:
            swap(home(), url, options.swaps)
        rows.append([f"failed requests in {options.swaps} swaps", f"{counts['failed']} of {counts.total()}"])
    print(table(["Figure", "Value"], rows))


if __name__ == "__main__":
    main()
