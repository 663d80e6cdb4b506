"""gates/<generation>/: signed verdicts. They lie outside the run folder, since the champion changes and it does not."""

from pathlib import Path

from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed, sign, subject_of
from mindxtrain_assets.provenance.signing.keys import signer, trusted_keys
from mindxtrain_assets.stages.gate.sets import general_text
from mindxtrain_assets.stages.gate.verdict import VERSION, Verdict


def contest_key(run: RunFolder, champion: RunFolder | None) -> str:
    text = general_text(run.recipe().eval.regression)
    return digest_json([VERSION, run.manifest_digest, champion and champion.manifest_digest, text])[:32]


def _subject(run: RunFolder) -> dict[str, object]:
    return subject_of(MANIFEST, (run.path / MANIFEST).read_bytes())


def _folder(run: RunFolder) -> Path:
    return run.home / "gates" / run.name


def store_verdict(run: RunFolder, key: str, verdict: Verdict) -> None:
    predicate = {"key": key, "number": len(verdicts_of(run)) + 1, "verdict": verdict.model_dump(mode="json")}
    write_atomic(_folder(run) / f"{key}.dsse.json", sign("verdict", _subject(run), predicate, signer(run.home)))


def verdicts_of(run: RunFolder) -> dict[str, Verdict]:
    """The stored verdicts by contest key, oldest first, without those of an earlier generation of this name."""
    if not (run.is_sealed and (paths := sorted(_folder(run).glob("[!.]*.dsse.json")))):
        return {}
    found, trusted, subject = [], trusted_keys(), _subject(run)
    for path in paths:
        try:
            statement = open_signed("verdict", path.read_bytes(), trusted)
        except BadSignature as error:
            raise GateError(f"{path} {error}. Delete it, and the gate will judge again.") from None
        if statement.subject == subject:
            found.append(statement.predicate)
    return {each["key"]: Verdict(**each["verdict"]) for each in sorted(found, key=lambda each: each["number"])}


def last_verdict(run: RunFolder) -> Verdict | None:
    return next(reversed(verdicts_of(run).values()), None)


def standing_verdict(run: RunFolder, champion: RunFolder | None) -> Verdict | None:
    """The verdict against this champion. The champion itself, and a generation without weights, keep their last."""
    verdict = verdicts_of(run).get(contest_key(run, champion))
    return verdict or (last_verdict(run) if champion == run or not run.has_weights else None)
