"""The recipe's own lm-eval tasks, on stock lm-eval."""

import json
import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.text import suggest
from mindxtrain_assets.metrics.benchmark_marks import marks_by_question
from mindxtrain_assets.model.engine.architectures import PADDING_SAFE
from mindxtrain_assets.recipe.measure import Harness

CONCURRENT_REQUESTS = 16
BY_QUESTION = "by_question"
_WITHOUT = "To evaluate on the hold-out alone, set eval.harness.tasks=[]."


@cache
def _with_built_in_tasks(include_path: str | None, _own_tasks: tuple[str, ...]) -> Any:
    """Indexing them takes half a minute, and a run loads its tasks three times."""
    from lm_eval.tasks import TaskManager

    return TaskManager(include_path=include_path)


def load_tasks(settings: Harness) -> Any:
    """Loads each task with its data, so that one that cannot run is known before training."""
    from lm_eval.tasks import TaskManager

    if settings.run_unsafe_code:
        os.environ["HF_ALLOW_CODE_EVAL"] = "1"
    manager = TaskManager(include_path=settings.include_path, include_defaults=False)
    if not set(settings.tasks) <= set(manager.all_tasks):
        manager = _with_built_in_tasks(settings.include_path, tuple(manager.all_tasks))
    for name in settings.tasks:
        if name not in manager.all_tasks:
            raise InputError(f"eval.harness.tasks: lm-eval has no task {name}.{suggest(name, manager.all_tasks)}")
    try:
        loaded = manager.load(list(settings.tasks))
    except Exception as error:  # A task runs its own loading code, which may raise anything.
        raise InputError(
            f"eval.harness.tasks: cannot load {', '.join(settings.tasks)}: {first_line(error)}\n"
            f"Benchmarks fetch their data from the Hub, and those that run a model's code need "
            f"eval.harness.run_unsafe_code=true. {_WITHOUT}"
        ) from None
    for name, task in loaded["tasks"].items():
        if getattr(task, "UNSAFE_CODE", False) and not settings.run_unsafe_code:
            raise InputError(
                f"eval.harness.tasks: {name} runs code that the model writes. "
                "Set eval.harness.run_unsafe_code=true in a sandbox, or remove the task."
            )
    return loaded


def in_process(model: Any, tokenizer: Any) -> Any:
    from lm_eval.models.huggingface import HFLM

    is_batched = model.device.type != "cpu" and model.config.model_type in PADDING_SAFE
    return HFLM(pretrained=model, tokenizer=tokenizer, backend="causal", batch_size="auto" if is_batched else 1)


def behind(url: str, name: str, folder: Path, length: int, trusted: bool) -> Any:
    """A model on a server that has OpenAI's completions, with log-probabilities."""
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    return LocalCompletionsAPI(
        base_url=f"{url}/v1/completions",
        model=name,
        tokenizer=str(folder),
        tokenizer_backend="huggingface",
        trust_remote_code=trusted,
        max_length=length,
        num_concurrent=CONCURRENT_REQUESTS,
        timeout=3600,
        header={"Content-Type": "application/json"},  # Otherwise it sends OPENAI_API_KEY.
    )


def digest_of_tasks(settings: Harness) -> str:
    """Covers each task's definition, questions and examples, any of which may change on the Hub."""
    return digest_json(
        {
            name: digest_json(plain({"config": task.dump_config(), "splits": [*map(list, task.dataset.values())]}))
            for name, task in load_tasks(settings)["tasks"].items()
        }
    )


def run_tasks(settings: Harness, language_model: Any, seed: int) -> dict[str, Any]:
    """lm-eval's results as strict JSON, and under `by_question` the marks that each benchmark's score is made of."""
    from lm_eval.evaluator import evaluate

    loaded = load_tasks(settings)
    for task in loaded["tasks"].values():
        # lm-eval's own rule: a task that fixes its shots at 0 keeps them.
        if task.get_config("num_fewshot") != 0:
            task.set_config(key="num_fewshot", value=settings.fewshot)
        task.set_fewshot_seed(seed=seed)
    results = evaluate(
        language_model,
        loaded,
        limit=settings.limit,
        log_samples=True,
        bootstrap_iters=1000,
        confirm_run_unsafe_code=settings.run_unsafe_code,
    )
    samples = results.pop("samples")
    results = plain(results)
    return results | {BY_QUESTION: marks_by_question(summarize(results), results["group_subtasks"], samples)}


def plain(results: dict[str, Any]) -> dict[str, Any]:
    """lm-eval's results as strict JSON. They hold NumPy numbers, functions and NaN."""

    def convert(value: Any) -> Any:
        return value.item() if hasattr(value, "item") else re.sub(r" at 0x[0-9a-f]+", "", str(value))

    return dict(json.loads(json.dumps(results, default=convert), parse_constant=lambda _: None))


def merge(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {key: (one.get(key) or {}) | (other.get(key) or {}) for key in one | other}


def summarize(results: dict[str, Any]) -> dict[str, float]:
    """`<task>/<metric>` to number, as in 1.x. A filter other than `none` stays in the metric's name."""
    return {
        f"{task}/{name.removesuffix(',none')}": value
        for task, figures in results.get("results", {}).items()
        for name, value in figures.items()
        if "," in name and "_stderr," not in name and isinstance(value, int | float) and math.isfinite(value)
    }
