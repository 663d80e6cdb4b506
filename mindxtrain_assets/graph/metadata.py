"""What the UI shows for each asset."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

from dagster import MetadataValue

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.graph import row_metadata
from mindxtrain_assets.graph.markdown import SHOWN_ROWS, Metadata, code, line_chart, table
from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.mei.formula import WEIGHTS
from mindxtrain_assets.metrics.mei.profiles import RECORD
from mindxtrain_assets.model.engine.plan import read_plan
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.store import Materialized


def _recipe(path: Path, summary: Metadata) -> Metadata:
    return {"resolved recipe": MetadataValue.md(code(path.read_text(), most=20_000))}


def _base_model(path: Path, summary: Metadata) -> Metadata:
    return {"model files": table(["file", "BLAKE3"], read_json(path)["files"].items())}


def _plan(path: Path, summary: Metadata) -> Metadata:
    timings = [(timing.label, timing.median_ms, timing.iterations) for timing in read_plan(path).probe_timings]
    return {"probe": table(["candidate", "median ms", "runs"], timings)} if timings else {}


def _checkpoint(path: Path, summary: Metadata) -> Metadata:
    curve = [(point["step"], point["loss"]) for point in summary.get("curve", ())]
    return {"loss curve": line_chart(curve, "training loss"), "last loss": curve[-1][1]} if curve else {}


def _evaluation(path: Path, summary: Metadata) -> Metadata:
    header, *rows = report.table(summary)
    fields = read_json(path / report.REPORT)["fields"]
    by_field = [[name, *(figure(fields[who].get(name)) for who in report.CONTENDERS)] for name in fields["new"]]
    answers = [
        code(
            "\n\n".join(
                [
                    f"[reference]\n{s['references'][0]}",
                    *(f"[{who}]\n{s[who]['text']}" for who in report.CONTENDERS),
                ]
            )
        )
        for s in islice(read_jsonl(path / report.SAMPLES), 3)
    ]
    return summary["scores"]["new"] | {
        "base, new and lookup": table(header, rows),
        "accuracy by field": table(["field", *report.CONTENDERS], by_field[:SHOWN_ROWS]),
        "sample answers": MetadataValue.md("\n\n".join(answers)),
    }


def _mei(path: Path, summary: Metadata) -> Metadata:
    basis, score, record = summary["basis"], summary["score"], read_json(path / RECORD)
    tiers = [
        (t["context_tokens"], f"{t['tpp_tok_s']:.0f}", f"{t['ttg_tok_s']:.1f}", f"{t['ttft']['p50_ms']:.0f}")
        for t in record["tier_measurements"]
    ]
    shown = {
        "profile": basis["profile"],
        "not measured": ", ".join(basis["not_measured"]) or "nothing",
        "peak memory GB": record["peak_memory_gb"],
        "speed": table(["context", "prefill tokens/s", "decode tokens/s", "first token ms"], tiers),
    }
    if score:
        parts = [
            (name, weight, figure(score[name]) + " (not measured)" * (name in basis["not_measured"]))
            for name, weight in WEIGHTS.items()
        ]
        shown |= {"MEI": score["composite"], "breakdown": table(["sub-index", "weight", "value"], parts)}
    return shown


_DETAILS: dict[str, Callable[[Path, Metadata], Metadata]] = {
    "recipe": _recipe,
    "base_model": _base_model,
    "curation": row_metadata.curation,
    "dream_corpus": row_metadata.corpus,
    "packed_shards": row_metadata.packed_shards,
    "autotune_plan": _plan,
    "checkpoint": _checkpoint,
    "eval_report": _evaluation,
    "mei_score": _mei,
}


def describe(run: RunFolder, made: Materialized) -> Metadata:
    record, asset = made.record, made.record.cause.asset
    shown = _DETAILS[asset](run.of(asset), record.summary) if asset in _DETAILS else {}
    shown |= {key.replace("_", " "): v for key, v in record.summary.items() if isinstance(v, str | int | float)}
    shown |= {f"pod {key}".replace("_", " "): str(v) for key, v in record.summary.get("pod", {}).items()}
    if record.notes:
        shown["notes"] = MetadataValue.md(code("\n".join(record.notes), most=5000))
    if record.cause.inputs:
        shown["made from"] = table(["asset", "BLAKE3"], record.cause.inputs.items())
    return shown | {
        "blake3": record.digest,
        "path": MetadataValue.path(run.of(asset)),
        "reused": made.reused,
        "seconds to build": record.seconds,
    }
