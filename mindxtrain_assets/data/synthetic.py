"""The sample corpus: invented agents and events in mindX's dream format. Every row is labelled synthetic."""

import json
import math
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import write_jsonl
from mindxtrain_assets.data.sources import Gathered, find_files
from mindxtrain_assets.recipe.data import Data

_AGENTS = {
    "synthetic_archivist": "index_rebuilt",
    "synthetic_courier": "message_routed",
    "synthetic_gardener": "cache_pruned",
    "synthetic_lookout": "health_checked",
    "synthetic_navigator": "route_planned",
    "synthetic_quartermaster": "quota_counted",
    "synthetic_scribe": "report_drafted",
    "synthetic_tinker": "tool_repaired",
}
_FIRST_CYCLE = datetime(2026, 1, 5, 2)
_CYCLES = 7


def _row(system: str, user: str, answer: dict[str, Any]) -> dict[str, Any]:
    turns = {"system": system, "user": user, "assistant": json.dumps(answer)}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()], "synthetic": True}


def _insight(kind: str, description: str, weights: tuple[float, float, float], count: int) -> dict[str, Any]:
    importance, novelty, confidence = weights
    return {
        "type": kind,
        "description": description,
        "score": round(importance * novelty * confidence * math.log10(count + 1), 4),
        "importance": importance,
        "novelty": novelty,
        "confidence": confidence,
        "frequency": count,
    }


def _dream(agent: str, when: datetime, rng: random.Random) -> Iterator[dict[str, Any]]:
    process = _AGENTS[agent]
    times = [when - timedelta(minutes=minutes) for minutes in sorted(rng.sample(range(1, 480), 3))]
    traces = "\n".join(json.dumps({"process": process, "at": f"{time:%H:%M}"}) for time in times)
    system = f"You consolidate the memories of {agent}, a synthetic agent. Answer with one insight as JSON."
    often, seldom = rng.randint(100, 900), rng.randint(5, 60)
    for insight in (
        _insight("behavioral", f"Most frequent process: {process}", (0.5, 0.4, 0.8), often),
        _insight("performance", f"{process} ran {often} times", (0.4, 0.5, 0.8), often),
        _insight("temporal", f"Last active at {times[0]:%H:%M}", (0.3, 0.4, 0.7), seldom),
    ):
        user = f"Recent traces:\n{traces}\n\nPattern frequency: {insight['frequency']}.\nGive one lasting insight."
        yield _row(system, user, insight)


def _evolution(agent: str, insight: str) -> dict[str, Any]:
    system = f"You propose improvements for {agent}, a synthetic agent. Answer with one proposal as JSON."
    proposal = {"type": "strategy", "target_agent": agent, "proposal": f"batch {_AGENTS[agent]} calls"}
    return _row(system, f"Top insight:\n{insight}\n\nPropose one change.", proposal)


def write_sample_corpus(root: Path) -> Path:
    """Writes the same files on every call and returns their root."""
    rng = random.Random(0)
    for cycle in range(_CYCLES):
        for number, agent in enumerate(_AGENTS):
            when = _FIRST_CYCLE + timedelta(hours=8 * cycle, seconds=7 * number)
            folder = root / "ltm" / agent
            folder.mkdir(parents=True, exist_ok=True)
            rows = list(_dream(agent, when, rng))
            # Real agents repeat themselves; so does this one, once a cycle.
            write_jsonl(folder / f"{when:%Y%m%d_%H%M%S}_training.jsonl", rows + rows[:1] if number == cycle else rows)
            evolution = _evolution(agent, rows[0]["messages"][-1]["content"])
            write_jsonl(folder / f"{when:%Y%m%d_%H%M%S}_evolutions.jsonl", [evolution])
    return root


def gather(data: Data, work: Path, _: object) -> Gathered:
    return Gathered(find_files(data, write_sample_corpus(work)))
