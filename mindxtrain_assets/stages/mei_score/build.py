"""The `mei_score` stage: measures the merged checkpoint on this machine and scores it."""

import subprocess
import sys
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mindxtrain_assets import __version__
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import library_versions, this_machine
from mindxtrain_assets.metrics.mei import formula
from mindxtrain_assets.metrics.mei.profiles import RECORD, SCORE, quality_raw, tiers_to_measure
from mindxtrain_assets.metrics.mei.record import OUR_DECODER, LocalRecord, Record, StandardRecord
from mindxtrain_assets.metrics.report import REPORT
from mindxtrain_assets.model.encoding.shards import read_shards
from mindxtrain_assets.model.engine.plan import Execution, read_execution
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, BASE_MODEL, CHECKPOINT, EVAL_REPORT, PACKED_SHARDS
from mindxtrain_assets.provenance.base_model import BaseModelPin, read_pin
from mindxtrain_assets.stages.mei_score import on_vllm

WARMUP = {"local": 1, "standard": 5}
CONCURRENCY = {"local": [], "standard": [1, 4, 16, 64]}


def measure_apart(task: dict[str, Any], scratch: Path) -> dict[str, Any]:
    asked, answered = scratch / "task.json", scratch / "measured.json"
    write_json(asked, task)
    command = [sys.executable, "-P", "-m", "mindxtrain_assets.stages.mei_score.measure", str(asked), str(answered)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        cause = (process.stderr.strip().splitlines() or ["it was killed, most likely for memory"])[-1]
        raise StageError(f"Measuring the model failed: {cause}. Try smaller mei.context_tiers.")
    return dict(read_json(answered))


def _measure(job: Job, pin: BaseModelPin, execution: Execution, tiers: list[int]) -> dict[str, Any]:
    settings = job.recipe.mei
    real_text = chain.from_iterable(sequence.tokens for sequence in read_shards(job.input(PACKED_SHARDS)))
    is_ours = settings.profile == "local" and execution.attention_path != "isolated"
    task = {
        "engine": OUR_DECODER if is_ours else "transformers",
        "base": str(job.model_dir),
        "checkpoint": str(job.input(CHECKPOINT)),
        "trust_remote_code": job.recipe.model.trust_remote_code,
        "execution": execution.model_dump(),
        "context": pin.context_tokens,
        "tiers": tiers,
        "tokens": list(islice(real_text, 65536)),
        "warmup": WARMUP[settings.profile],
        "concurrency": CONCURRENCY[settings.profile],
        "requests": settings.requests,
        "new_tokens": settings.new_tokens,
    }
    if settings.profile == "standard" and vllm.is_used(job.recipe, execution.device):
        measured, version = on_vllm.measure(job, execution, task)
        return measured | {"engine": ("vllm", version)}
    version = __version__ if is_ours else library_versions()["transformers"]
    return measure_apart(task, job.scratch) | {"engine": (task["engine"], version)}


def _to_record(job: Job, pin: BaseModelPin, execution: Execution, measured: dict[str, Any]) -> Record:
    settings, machine = job.recipe.mei, this_machine()
    concurrency, cache_gb = measured.pop("concurrency"), measured.pop("kv_cache_gb")
    engine, version = measured["engine"]
    fields = measured | {
        "model_id": pin.name,
        "model_sha256": job.key.inputs["checkpoint"],
        "tokenizer_revision": pin.revision or pin.digest,
        "quantization": {"scheme": execution.dtype, "bpw": 32 if execution.dtype == "float32" else 16},
        "hardware": {
            "cpu_sku": machine.cpu,
            "simd_class": " ".join(machine.simd),
            "gpu_sku": "" if execution.device == "cpu" else machine.gpus[int(execution.device.partition(":")[2])],
            "os_kernel": machine.os,
        },
        "engine": {
            "name": engine,
            "commit_sha": f"v{version}",
            "config": {"threads": str(execution.threads), "new_tokens": str(settings.new_tokens)},
        },
        "seed": job.recipe.meta.seed,
        "warmup_requests": WARMUP[settings.profile],
        "sample_size": settings.requests,
        "quality_raw": quality_raw(settings, read_json(job.input(EVAL_REPORT) / REPORT)["scores"]["new"]),
    }
    if settings.profile == "standard":
        provisional = "mab" not in fields["quality_raw"]
        return StandardRecord(
            **fields, concurrency=concurrency, kv_cache_gb_at_32k=cache_gb, mab_provisional=provisional
        )
    left_out = set(settings.context_tiers) - {tier["context_tokens"] for tier in measured["tier_measurements"]}
    return LocalRecord(**fields, tiers_left_out=tuple(sorted(left_out)))


def run(job: Job) -> Outcome:
    pin, execution = read_pin(job.input(BASE_MODEL)), read_execution(job.input(AUTOTUNE_PLAN))
    tiers = tiers_to_measure(job.recipe.mei, pin.context_tokens)
    job.log(f"measuring speed and memory at {', '.join(map(str, tiers))} tokens of context")
    record = _to_record(job, pin, execution, _measure(job, pin, execution, tiers))
    basis = formula.basis(record)
    if not record.quality_raw:
        basis = basis.model_copy(update={"not_measured": ("quality", *basis.not_measured)})
    score = formula.score(record) if record.quality_raw else None
    summary = {"basis": basis.model_dump(mode="json"), "score": score and score.model_dump(mode="json")}
    write_json(job.output / RECORD, record.model_dump(mode="json"))
    write_json(job.output / SCORE, {"schema_version": "1"} | summary)
    notes = vllm.notes_on_engine(job.recipe, execution.device) if job.recipe.mei.profile == "standard" else []
    return Outcome(summary, notes if score else [*notes, "There is no MEI score, because quality was not measured."])
