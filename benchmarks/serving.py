"""Serves one generation in each way, and holds clients against it with its hold-out prompts, each asked once."""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.report import table
from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.http import chat
from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.release.candidate import ReleaseCandidate, at, locate
from mindxtrain_assets.release.merging import on_the_cpu

Turns = list[dict[str, Any]]
NEW_TOKENS = 128
HEADER = [
    "Server",
    "Clients",
    "Prompts",
    "Tokens/s",
    "Median s an answer",
    "Ready s",
    "Peak GB",
    "Answers as the first",
]


def prompts_of(candidate: ReleaseCandidate, count: int) -> list[Turns]:
    """Distinct ones, in the order of their ids, so that neighbours are seldom of one agent."""
    rows = read_jsonl(candidate.folder / "corpus" / "holdout.jsonl")
    by_id = {row["prompt_id"]: row["messages"][:-1] for row in rows}
    return [by_id[key] for key in sorted(by_id)[:count]]


def stock(candidate: ReleaseCandidate, prompts: list[Turns]) -> tuple[list[str], list[object]]:
    """`generate` on the merged model in this process, one prompt at a time."""
    import torch

    from mindxtrain_assets.model.encoding.chat import ChatEncoder
    from mindxtrain_assets.model.engine.loading import load_trained

    encoder = ChatEncoder(candidate.base, checkpoint=candidate.checkpoint)
    model = load_trained(candidate.base, candidate.checkpoint, on_the_cpu(candidate.base))
    settings = {
        "max_new_tokens": NEW_TOKENS,
        "do_sample": False,
        "use_cache": True,
        "eos_token_id": encoder.stop_tokens,
    }
    answers, seconds = [], []
    for turns in prompts:
        began, asked = time.perf_counter(), torch.tensor([encoder.prompt_tokens(turns)])
        answers.append(model.generate(asked, **settings)[0, asked.shape[1] :].tolist())
        seconds.append(time.perf_counter() - began)
    figures = [1, len(prompts), f"{sum(map(len, answers)) / sum(seconds):.1f}", f"{median(seconds):.1f}", "", ""]
    return list(map(encoder.decode, answers)), figures


def _peak_bytes(served: dict[str, Any]) -> int | None:
    """The sum of each process's highest resident size, loading included. ollama's processes are not ours to find."""
    if "pid" not in served:
        return None
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in process.members(served["pid"]))
    return sum(1024 * int(status.split("VmHWM:")[1].split()[0]) for status in statuses)


def server(generation: str, arguments: list[str], prompts: list[Turns], clients: int) -> tuple[list[str], list[object]]:
    command = [sys.executable, "-m", "mindxtrain_assets", "serve", "-g", generation, "--json", "--to", *arguments]
    began = time.perf_counter()
    served = json.loads(subprocess.check_output([*command, "--port", str(process.free_port())]))
    ready = time.perf_counter() - began

    def ask(turns: Turns) -> tuple[str, int, float]:
        sent, body = time.perf_counter(), {"model": served["model"], "temperature": 0, "max_tokens": NEW_TOKENS}
        text, reply = chat(served["url"], body | {"messages": turns})
        return text, reply["usage"]["completion_tokens"], time.perf_counter() - sent

    try:
        with ThreadPoolExecutor(clients) as pool:
            began = time.perf_counter()
            texts, counts, waits = zip(*pool.map(ask, prompts), strict=True)
            rate, peak = sum(counts) / (time.perf_counter() - began), _peak_bytes(served)
    finally:
        subprocess.run([*command, "--stop"], stdout=subprocess.DEVNULL, check=True)
    memory = f"{peak / 1e9:.2f}" if peak else "not measured"
    return list(texts), [clients, len(prompts), f"{rate:.1f}", f"{median(waits):.1f}", f"{ready:.1f}", memory]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("generation", help="of MINDXTRAIN_HOME; any server of it is stopped")
    parser.add_argument("servers", nargs="+", help='"stock", or what follows --to, as "llamacpp --gguf-type q8_0"')
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--prompts", type=int, default=32)
    parser.add_argument("--stock-prompts", type=int, default=8)
    options = parser.parse_args()
    folder, recipe = locate(home(), None, options.generation)
    prompts = prompts_of(candidate := at(home(), folder / "checkpoint", recipe), options.prompts)
    rows: list[list[object]] = []
    first: list[str] = []
    for name in options.servers:
        if name == "stock":
            texts, figures = stock(candidate, prompts[: options.stock_prompts])
        else:
            texts, figures = server(options.generation, name.split(), prompts, options.clients)
        first = first or texts
        same = [one.strip() == other.strip() for one, other in zip(texts, first, strict=False)]
        rows.append([name, *figures, f"{sum(same)} of {len(same)}"])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    print(f"{this_machine()}\n\n{table(HEADER, rows)}")


if __name__ == "__main__":
    main()
