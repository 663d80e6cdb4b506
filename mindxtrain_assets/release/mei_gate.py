"""The MEI gate before publishing. It fails closed."""

import hashlib
from pathlib import Path

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.mei.formula import Basis, Score
from mindxtrain_assets.mei.history import Entry, History, refusals
from mindxtrain_assets.promotion.standing import Standing
from mindxtrain_assets.release.subject import Subject


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def last_score(home: Path, run_id: str) -> Entry | None:
    return next((entry for entry in reversed(History(home).read()[0]) if entry.run_id == run_id), None)


def shortfalls(home: Path, entry: Entry) -> list[str]:
    """The thresholds that it misses. It need not beat itself, or a champion that was rolled back."""
    champion, standing = History(home).champion(entry.basis.like), Standing(home).read()
    promoted = {each.generation for each in standing.entries if each.kind == "promotion"}
    rolled_back = promoted - {each.generation for each in standing.line}
    return refusals(entry.score, None if champion and champion.run_id in {entry.run_id, *rolled_back} else champion)


def score_of(subject: Subject) -> Entry:
    """Its last score, which must be of these weights. A 1.x record names them by a file's SHA-256."""
    assert subject.manifest
    run_id, lineage = subject.manifest.run_id, subject.manifest.lineage
    if (entry := last_score(subject.home, run_id)) is None:
        raise GateError(
            f"{run_id} has no MEI score, so it is not published. `mindxtrain run` scores a generation that has a "
            f"hold-out; `mindxtrain mei score` adds a record whose model_id is {run_id}."
        )
    files = subject.checkpoint.glob("*.safetensors")
    if entry.model_sha256 != subject.digest and entry.model_sha256 not in map(_sha256, files):
        raise GateError(
            f"The last MEI score of {run_id} is of other weights, {entry.model_sha256[:16]}. "
            f"Score these, {subject.digest}, with `mindxtrain mei score`."
        )
    # The history is not signed, so the receipt has the last word on what it measured.
    signed = lineage.assets["mei_score"].summary if lineage else {}
    if signed.get("score") and entry.basis.profile == "local":
        return entry.model_copy(update={"score": Score(**signed["score"]), "basis": Basis(**signed["basis"])})
    return entry


def pass_gate(subject: Subject, force: bool) -> tuple[Entry, list[str]]:
    """Its score, and the thresholds that `force` passed."""
    entry = score_of(subject)
    if (reasons := shortfalls(subject.home, entry)) and not force:
        lines = [f"The MEI gate refuses {subject.name}:", *reasons]
        raise GateError("\n  ".join(lines) + "\n--force publishes it all the same, and is recorded.")
    return entry, reasons
