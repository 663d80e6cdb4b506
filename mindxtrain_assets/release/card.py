"""The model card, from the receipt. It holds no row text and no local path."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.metrics import report
from mindxtrain_assets.metrics.mei.formula import WEIGHTS, describe
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.provenance.receipt.published import public_base
from mindxtrain_assets.release.admission import Admitted
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.hub_uploads import HubAccount
from mindxtrain_assets.release.pointers import in_words, pointers_of


def _text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: list[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _evaluation(candidate: ReleaseCandidate) -> str:
    assert candidate.manifest
    lineage, own = candidate.manifest.lineage, candidate.manifest.eval_summary
    evaluated = lineage.assets["eval_report"].summary if lineage else {"scores": {"new": own}}
    names = {"metric": "Metric", "base": "Base model", "new": "This model"}
    header, *rows = report.table(evaluated)
    titles = [names.get(who) or report.BASELINES[who].capitalize() for who in header]
    parts = [_table(titles, rows), "In brackets are 95% intervals." if "intervals" in evaluated else ""]
    parts += (f"**{_text(sentence)}**" for sentence in report.about_baselines(evaluated))
    return "\n\n".join(filter(None, parts)) if rows else "Not measured."


def front_matter(card: Path) -> dict[str, Any]:
    """Empty without the file. Raises ValueError if it is no YAML mapping."""
    head = re.match(r"---\r?\n(.*?)\r?\n---", card.read_text("utf-8-sig", "replace"), re.S) if card.is_file() else None
    try:
        return dict(yaml.safe_load(head[1]) or {}) if head else {}
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(card) from error


def _licence(candidate: ReleaseCandidate, hub_name: str | None) -> dict[str, Any]:
    """What the base model's own card says. Nothing where that cannot be read."""
    lineage = candidate.manifest and candidate.manifest.lineage
    with suppress(MindxtrainError, OSError, ValueError):
        if hub_name:
            card = HubAccount().card(hub_name, lineage.base_model.revision if lineage else None)
        else:
            card = candidate.base / "README.md"
        stated = front_matter(card)
        return {key: stated[key] for key in ("license", "license_name", "license_link") if stated.get(key)}
    return {}


def _listed(pointers: dict[str, Any]) -> list[str]:
    caveat = "The publisher states these. mindxtrain called no chain or service, and has not checked them."
    return ["## Listed at", _table(["Where", "Pointer"], in_words(pointers)), caveat]


def model_card(admitted: Admitted, is_merged: bool, has_dreams: bool) -> str:
    candidate, scored, bypassed = admitted.candidate, admitted.scored, admitted.bypassed
    manifest, recipe = candidate.manifest, candidate.recipe
    assert manifest
    lineage, base = manifest.lineage, public_base(manifest)
    hub_name = base if "/" in base else None
    library = "peft" if is_adapter(candidate.checkpoint) and not is_merged else "transformers"
    head = _licence(candidate, hub_name) | {"library_name": library, "pipeline_tag": "text-generation"}
    head_text = yaml.safe_dump(head | {"tags": ["mindxtrain"]} | ({"base_model": base} if hub_name else {}))
    facts: list[list[object]] = [["Base model", base], ["The gate's verdict", admitted.verdict]]
    facts += [["Method", recipe.train.method.kind], ["Checkpoint, BLAKE3", manifest.blake3.checkpoint]]
    if lineage:
        facts += [["Base revision", lineage.base_model.revision or "a local folder"]]
        facts += [["Continues from", lineage.parent.generation if lineage.parent else "the base model"]]
        facts += [["Rows trained on", lineage.assets["packed_shards"].summary["funnel"]["trained"]]]
        facts += [["Data", "the synthetic sample corpus" if lineage.synthetic else f"{lineage.files_read} files"]]
        facts += [["Trained on", ", ".join(lineage.hardware.gpus) or lineage.hardware.cpu]]
    parts = [
        f"---\n{head_text}---",
        f"# {_text(candidate.name)}",
        _text(recipe.meta.description),
        "**These weights were imported:** the publisher's mindxtrain did not train them."
        if admitted.is_imported
        else "",
        _table(["Fact", "Value"], facts),
        f"## Evaluation\n\n{_evaluation(candidate)}",
        f"## mindX Efficiency Index\n\n{_text(describe(scored.score, scored.basis))}.",
        _text(" ".join(scored.score.notes)),
        _table(["Part", "Score"], [[name, f"{getattr(scored.score, name):.3f}"] for name in WEIGHTS]),
        f"**The gates were bypassed:** {_text('; '.join(bypassed))}." if bypassed else "",
        *(_listed(pointers) if (pointers := pointers_of(candidate)) else ()),
        "## Verifying\n\nDownload every file. With the publisher's public key, obtained from them and not from here:",
        "```sh\nmindxtrain receipt manifest.json --trust PUBLIC_KEY\n```",
        "The training rows are in `dreams/`." if has_dreams else "The training rows are not included.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
