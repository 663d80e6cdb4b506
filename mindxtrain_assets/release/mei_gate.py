"""The MEI gate before publishing. It fails closed."""

import hashlib
from pathlib import Path

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.metrics.mei.formula import Basis, Score
from mindxtrain_assets.metrics.mei.history import Entry, History, refusals
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import generations_in
from mindxtrain_assets.release.candidate import ReleaseCandidate


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def last_score(home: Path, run_id: str) -> Entry | None:
    return next((entry for entry in reversed(History(home).read()[0]) if entry.run_id == run_id), None)


def shortfalls(home: Path, entry: Entry) -> list[str]:
    """The thresholds that it misses. It need not beat itself, a champion that was rolled back, or another project's."""
    registry, run = Registry(home).read(), next((run for run in generations_in(home) if run.name == entry.run_id), None)
    line = registry.line_of(run.recipe().meta.project) if run and run.record("recipe") else registry.line
    out_of_line = {each.generation for each in registry.entries if each.kind == "promotion"}
    out_of_line -= {each.generation for each in line}
    promoted = (each for each in reversed(History(home).read()[0]) if each.promoted and each.run_id not in out_of_line)
    champion = next((each for each in promoted if each.basis.like == entry.basis.like), None)
    return refusals(entry.score, None if champion and champion.run_id == entry.run_id else champion)


def score_of(candidate: ReleaseCandidate) -> tuple[Entry, bool]:
    """Its score, and whether its receipt has it. Anyone can add to the history, so that counts only in its absence.

    A 1.x record names the weights by a file's SHA-256.
    """
    assert candidate.manifest
    run_id, lineage = candidate.manifest.run_id, candidate.manifest.lineage
    if lineage and (signed := lineage.assets["mei_score"].summary).get("score"):
        score, basis = Score(**signed["score"]), Basis(**signed["basis"])
        return Entry(run_id=run_id, model_id=run_id, model_sha256=candidate.digest, score=score, basis=basis), True
    if (entry := last_score(candidate.home, run_id)) is None:
        raise GateError(
            f"{run_id} has no MEI score, so it is not published. `mindxtrain run` scores a generation that has a "
            f"hold-out; `mindxtrain mei score` adds a record whose model_id is {run_id}."
        )
    files = candidate.checkpoint.glob("*.safetensors")
    if entry.model_sha256 != candidate.digest and entry.model_sha256 not in map(_sha256, files):
        raise GateError(
            f"The last MEI score of {run_id} is of other weights, {entry.model_sha256[:16]}. "
            f"Score these, {candidate.digest}, with `mindxtrain mei score`."
        )
    return entry, False
