"""The one way out. A model is admitted, and whatever is uploaded is packed, here and nowhere else."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.clients.upload import Upload
from mindxtrain_assets.core.errors import GateError, InputError
from mindxtrain_assets.core.text import some
from mindxtrain_assets.metrics.mei.history import Entry
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.registry.reviews import objections
from mindxtrain_assets.release.candidate import ReleaseCandidate, refuse_tainted
from mindxtrain_assets.release.mei_gate import score_of, shortfalls
from mindxtrain_assets.release.sendable import Kind, Rules
from mindxtrain_assets.stages.gate.verdicts import verdicts_of


@dataclass(frozen=True)
class Admitted:
    candidate: ReleaseCandidate
    scored: Entry
    verdict: str
    is_imported: bool
    """This home did not train it."""
    bypassed: list[str]
    """What --force passed."""


def _own_run(candidate: ReleaseCandidate) -> RunFolder | None:
    """The generation of this home that has its signed receipt."""
    assert candidate.manifest
    named = (run for run in generations_in(candidate.home) if run.name == candidate.manifest.run_id and run.is_sealed)
    same = (run for run in named if run.manifest_digest == candidate.facts["manifest"])
    return next(same, None) if candidate.manifest.lineage else None


def _judgement(registry: Registry, run: RunFolder | None) -> tuple[str, list[str]]:
    """The gate's last verdict, and why that does not let it out."""
    if not (run and (verdicts := verdicts_of(run))):
        return "not judged", ["the gate has not judged it"]
    contest, verdict = next(reversed(verdicts.items()))
    reasons = [f"the gate found it {verdict}"] if verdict.reasons else []
    if not reasons and objections(registry, run, contest):
        reasons.append("no review has approved it")
    return str(verdict), reasons


def admit(candidate: ReleaseCandidate, force: bool) -> Admitted:
    """`candidate.at` has verified the model and found it clean, which nothing overrides. This asks if it is good."""
    if candidate.manifest is None or candidate.folder == candidate.weights:
        raise InputError(f"{candidate.folder} is no finished run: it has no manifest. Finish it with `mindxtrain run`.")
    registry, run, lineage = Registry(candidate.home).read(), _own_run(candidate), candidate.manifest.lineage
    (scored, is_signed), (verdict, reasons) = score_of(candidate), _judgement(registry, run)
    is_imported = not (run and lineage) or bool(lineage.assets["checkpoint"].summary.get("imported"))
    reasons += shortfalls(candidate.home, scored)
    if not is_signed:
        reasons.append("its MEI score comes from a record that no receipt vouches for")
    if is_imported and registry.tombstones:
        reasons.append("it was imported, so it may have learned a forgotten row")
    if reasons and not force:
        lines = "\n  ".join([f"{candidate.name} is not published:", *reasons])
        raise GateError(f"{lines}\n--force publishes it all the same, and the card and the ledger say so.")
    return Admitted(candidate, scored, verdict, is_imported, reasons)


def admit_receipt(run: RunFolder) -> Manifest:
    """For a receipt that goes out alone. It must verify and be clean, but need not be good or have its weights."""
    manifest = run.verified()
    recipe = load_recipe(run.of("recipe"))
    refuse_tainted(ReleaseCandidate(run.home, run.path, run.of("checkpoint"), recipe, manifest, "signed receipt"))
    return manifest


def rules_for(home: Path, kind: Kind, allowed: Collection[str] = ()) -> Rules:
    return Rules(kind, Registry(home).read().tombstones, allowed)


def pack(home: Path, kind: Kind, files: Mapping[str, Path], public: bool, allowed: Collection[str] = ()) -> Upload:
    """All of the files, or none."""
    rules = rules_for(home, kind, allowed)
    if held := [f"{name} {why}" for name, path in files.items() if (why := rules.objection(name, path))]:
        raise InputError(f"Nothing was sent: {some(held)}. Remove or mend that.")
    return Upload(dict(files), public)
