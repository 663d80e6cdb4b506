"""The list of checks, and running them one after another."""

import re
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from mindxtrain_assets.core.errors import InputError, MindxtrainError, first_line
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline.job import Job, Log, Outcome
from mindxtrain_assets.selftest import engine, training
from mindxtrain_assets.selftest.quantization import quantization
from mindxtrain_assets.selftest.report import CannotRun, CheckReport, Report, Wrong
from mindxtrain_assets.selftest.workbench import Workbench


class Check(NamedTuple):
    name: str
    run: Callable[[Workbench], str]
    only_on: Literal["cpu", "gpu"] | None = None


def _gradient_checks() -> Iterator[Check]:
    on_a_cpu: dict[str, dict[str, Any]] = {
        "tree_fused": {"attention_path": "tree_fused"},
        "tree_native": {"attention_path": "tree_native", "native_matmul": True},
        "tree_native, int16": {"attention_path": "tree_native", "int16_matmul": True},
    }
    for name, settings in on_a_cpu.items():
        yield Check(f"gradients: {name}", partial(engine.gradients, whole_model=False, **settings), "cpu")
    for path in ("tree_segments", "tree_dense", "tree_varlen", "isolated"):
        for dtype in ("bfloat16",) if path == "tree_varlen" else ("float32", "bfloat16"):
            for trained in ("lora", "full"):
                run = partial(engine.gradients, whole_model=trained == "full", attention_path=path, dtype=dtype)
                yield Check(f"gradients: {path}, {dtype}, {trained}", run, "gpu" if path == "tree_varlen" else None)


def all_checks() -> Iterator[Check]:
    yield from _gradient_checks()
    for model_type in ("qwen3", "qwen3_5_text"):
        yield Check(f"decoding: {model_type}", partial(engine.decoding, model_type=model_type))
    yield Check(
        "decoding: tree_native", partial(engine.decoding, model_type="qwen3", attention_path="tree_native"), "cpu"
    )
    for kind in ("lora", "full"):
        yield Check(f"probe: {kind}", partial(training.probe, kind=kind))
    for kind in training.KINDS:
        yield Check(f"method: {kind}", partial(training.method, kind=kind))
    for model_type in ("qwen3_moe", "qwen3_5_moe_text"):
        yield Check(f"method: lora on {model_type}", partial(training.method, kind="lora", model_type=model_type))
    yield Check("save and resume", training.resuming)
    yield Check("sharding: full on qwen3_moe", partial(training.sharding, kind="full", model_type="qwen3_moe"))
    yield Check("sharding: dpo", partial(training.sharding, kind="dpo", model_type="qwen3"), "gpu")
    dense = [(scheme, "qwen3") for scheme in ("ptpc_fp8", "fp8", "mxfp4")]
    for scheme, model_type in (
        *dense,
        *(("ptpc_fp8", each) for each in ("qwen3_moe", "qwen3_5_text", "qwen3_5_moe_text")),
    ):
        yield Check(
            f"quantization: {scheme}, {model_type}", partial(quantization, scheme=scheme, model_type=model_type)
        )
    yield Check("energy", engine.energy, "gpu")


def _device(asked: str | None) -> str:
    gpus = len(this_machine().gpus)
    if asked is None or asked == "cpu":
        return asked or ("cuda:0" if gpus else "cpu")
    if not (named := re.fullmatch(r"cuda(?::(\d+))?", asked)):
        raise InputError(
            f"--device: {asked!r} is no device. Give cpu, cuda or cuda:N; PyTorch calls AMD's GPUs cuda too."
        )
    if (index := int(named[1] or 0)) >= gpus:
        raise InputError(f"--device: PyTorch sees {gpus} GPUs here. Check the driver and PyTorch's build, or give cpu.")
    return f"cuda:{index}"


def _outcome(check: Check, bench: Workbench) -> CheckReport:
    start, passed, ran = time.perf_counter(), False, True
    try:
        detail, passed = check.run(bench), True
    except CannotRun as why:
        detail, ran = f"not run: {why}", False
    except (Wrong, MindxtrainError) as error:
        detail = str(error)
    except Exception as error:  # Finding what a device's libraries raise is the purpose.
        place = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {first_line(error)}"
    seconds = round(time.perf_counter() - start, 1)
    return CheckReport(name=check.name, passed=passed, ran=ran, detail=redact(detail), seconds=seconds)


def run_selftest(device: str | None, log: Log, only: str = "", folder: Path | None = None) -> Report:
    """`only` is a part of the names of the checks to run. Their files go in `folder`, and are removed again."""
    device = _device(device)
    kind, checks = "cpu" if device == "cpu" else "gpu", [check for check in all_checks() if only in check.name]
    if not (own := [check for check in checks if check.only_on in (None, kind)]):
        raise InputError(f"--only: no check for {device} has {only!r} in its name. Try gradients, method or sharding.")
    found = []
    with TemporaryDirectory(prefix="selftest-", dir=folder) as work:
        for check in own:
            found.append(_outcome(check, Workbench(device, Path(work))))
            log(str(found[-1]))
    return Report(device=device, checks=found, not_applicable=[check.name for check in checks if check not in own])


def as_a_stage(job: Job[None]) -> Outcome:
    """For a pod. Its files go to the shared volume, as a real stage's do."""
    report = run_selftest(device_for(job.whole_recipe, this_machine()), job.log, job.key.settings["only"], job.scratch)
    write_atomic(job.output, report.model_dump_json(exclude={"passed"}))
    return Outcome()
