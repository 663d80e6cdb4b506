"""Where a score is shown: in the home's score history, and in the UI."""

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.text import figure
from mindxtrain_assets.metrics.glossary import explained
from mindxtrain_assets.metrics.mei.formula import WEIGHTS
from mindxtrain_assets.metrics.mei.history import Entry, History
from mindxtrain_assets.metrics.mei.profiles import RECORD, tiers_to_measure
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.display import Metadata, table
from mindxtrain_assets.pipeline.materialize import materialize
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.pipeline.stage import Stored
from mindxtrain_assets.provenance.base_model import BaseModelPin


def preflight(context: Context, pin: BaseModelPin) -> None:
    tiers_to_measure(context.recipe.mei, pin.context_tokens)


def add_to_history(run: RunFolder, promoted: bool = False) -> None:
    record = run.require("mei_score")
    if record.summary["score"]:
        digest = record.cache_key.inputs["checkpoint"]
        measured = {key: record.summary[key] for key in ("score", "basis")}
        entry = Entry(run_id=run.name, model_id=run.name, model_sha256=digest, promoted=promoted, **measured)
        History(run.home).append(entry, once=not promoted)


def materialize_and_list(context: Context) -> Materialized:
    made = materialize(context)
    add_to_history(context.run)
    return made


def describe(stored: Stored) -> Metadata:
    basis, score, record = stored.summary["basis"], stored.summary["score"], read_json(stored.path / RECORD)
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
            (name, weight, figure(score[name]) + (" (not measured)" if name in basis["not_measured"] else ""))
            for name, weight in WEIGHTS.items()
        ]
        shown["what MEI means"] = table(*explained(["MEI"]))
        shown |= {"MEI": score["composite"], "breakdown": table(["sub-index", "weight", "value, 0 to 1"], parts)}
    return shown
