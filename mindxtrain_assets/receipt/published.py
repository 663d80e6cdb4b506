"""The receipt of a published model, which has its manifest and none of the run's other files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from securesystemslib.signer import Key, Signer

from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import compare_files, digest_files, digest_listing
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.lineage.stages import MANIFEST
from mindxtrain_assets.receipt.findings import Findings
from mindxtrain_assets.receipt.manifest import HASHED_PATHS, Manifest
from mindxtrain_assets.receipt.signature import open_beside
from mindxtrain_assets.signing.envelope import BadSignature, sign, subject_of

RELEASE = "release.dsse.json"
# What git and the Hub's client add to a download.
_OF_THE_TRANSPORT = (".git", ".gitattributes", ".cache")


class Release(Frozen):
    schema_version: Literal["1"] = "1"
    files: dict[str, str]
    checkpoint: dict[str, str]
    """The published name of each of the checkpoint's files."""
    promotion_bypassed: bool
    promotion_bypass_reasons: tuple[str, ...]


def seal_release(folder: Path, checkpoint: Mapping[str, str], bypassed: list[str], signer: Signer) -> None:
    """It holds no time, so the same files give the same bytes, commit and CID."""
    release = Release(
        files=digest_files(folder),
        checkpoint=dict(checkpoint),
        promotion_bypassed=bool(bypassed),
        promotion_bypass_reasons=tuple(bypassed),
    )
    subject = subject_of(MANIFEST, (folder / MANIFEST).read_bytes())
    write_atomic(folder / RELEASE, sign("release", subject, release.model_dump(mode="json"), signer))


def verify_release(path: Path, manifest: Manifest, trusted: list[Key]) -> Findings:
    folder = path.parent
    try:
        statement = open_beside("release", folder / RELEASE, path, trusted)
        release = Release(**statement.predicate)
    except BadSignature as error:
        return Findings(broken=[str(error)])
    except ValidationError:
        return Findings(broken=[f"{RELEASE} was written by a later release. Upgrade mindxtrain."])
    entries = [entry for entry in folder.iterdir() if entry.name not in (RELEASE, *_OF_THE_TRANSPORT)]
    actual = digest_files(folder, *(entry.name for entry in entries))
    differences = compare_files(release.files, actual)
    findings = Findings(
        dict.fromkeys(HASHED_PATHS), differences["changed"], differences["missing"], differences["added"]
    )
    findings.files_checked, findings.signer = len(actual), statement.key_id
    weights = digest_listing({name: actual.get(published, "") for name, published in release.checkpoint.items()})
    findings.checks["checkpoint"] = weights == manifest.blake3.checkpoint
    if not findings.checks["checkpoint"] and not findings.problems():
        findings.broken.append("the published checkpoint is not the manifest's")
    findings.notes.append("This is a published model: the run's rows and reports are not in it, and were not checked.")
    if release.promotion_bypassed:
        findings.notes.append(f"promotion_bypassed: {'; '.join(release.promotion_bypass_reasons)}")
    return findings
