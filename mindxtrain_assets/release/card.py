"""The model card, from the receipt. It holds no row text."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from mindxtrain_assets.core.text import figure
from mindxtrain_assets.mei.formula import WEIGHTS, describe
from mindxtrain_assets.mei.history import Entry
from mindxtrain_assets.release.subject import Subject
from mindxtrain_assets.serving.merged import is_adapter


def _text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: list[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _evaluation(subject: Subject) -> str:
    assert subject.manifest
    lineage, own = subject.manifest.lineage, subject.manifest.eval_summary
    scores = lineage.assets["eval_report"].summary["scores"] if lineage else {"new": own}
    names = {"base": "Base model", "new": "This model", "lookup": "Nearest-row lookup"}
    rows = [[metric, *(figure(each.get(metric)) for each in scores.values())] for metric in own]
    return _table(["Metric", *(names[who] for who in scores)], rows) if rows else "Not measured."


def model_card(subject: Subject, scored: Entry, bypassed: list[str], is_merged: bool, has_dreams: bool) -> str:
    manifest, recipe = subject.manifest, subject.recipe
    assert manifest
    lineage, base = manifest.lineage, manifest.base_model
    is_on_the_hub = bool(lineage.base_model.revision) if lineage else not Path(base).expanduser().is_dir()
    library = "peft" if is_adapter(subject.checkpoint) and not is_merged else "transformers"
    head = {"license": recipe.meta.license, "library_name": library, "pipeline_tag": "text-generation"}
    head_text = yaml.safe_dump(head | {"tags": ["mindxtrain"]} | ({"base_model": base} if is_on_the_hub else {}))
    facts: list[list[object]] = [["Base model", base if is_on_the_hub else Path(base).name]]
    facts += [["Method", recipe.train.method.kind], ["Checkpoint, BLAKE3", manifest.blake3.checkpoint]]
    if lineage:
        facts += [["Base revision", lineage.base_model.revision or "a local folder"]]
        facts += [["Continues from", lineage.parent.generation if lineage.parent else "the base model"]]
        facts += [["Rows trained on", lineage.assets["packed_shards"].summary["funnel"]["trained"]]]
        facts += [["Data", "the synthetic sample corpus" if lineage.synthetic else f"{len(lineage.sources)} files"]]
        facts += [["Trained on", ", ".join(lineage.hardware.gpus) or lineage.hardware.cpu]]
    parts = [
        f"---\n{head_text}---",
        f"# {_text(subject.name)}",
        _text(recipe.meta.description),
        _table(["Fact", "Value"], facts),
        f"## Evaluation\n\n{_evaluation(subject)}",
        f"## mindX Efficiency Index\n\n{_text(describe(scored.score, scored.basis))}.",
        _text(" ".join(scored.score.notes)),
        _table(["Part", "Score"], [[name, f"{getattr(scored.score, name):.3f}"] for name in WEIGHTS]),
        f"**The MEI gate was bypassed:** {_text('; '.join(bypassed))}." * bool(bypassed),
        "## Verifying\n\nDownload every file. With the publisher's public key, obtained from them and not from here:",
        "```sh\nmindxtrain receipt manifest.json --trust PUBLIC_KEY\n```",
        "The training rows are in `dreams/`." if has_dreams else "The training rows are not included.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
