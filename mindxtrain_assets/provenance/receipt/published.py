"""The receipt of a published model, which has none of the run's other files, and shows only digests of them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from securesystemslib.signer import Key, Signer

from mindxtrain_assets.core.files import to_json, write_atomic
from mindxtrain_assets.core.hashing import compare_files, digest_file, digest_files, digest_listing
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Manifest, Public
from mindxtrain_assets.provenance.receipt.signature import open_beside
from mindxtrain_assets.provenance.signing.envelope import BadSignature, sign, subject_of

RELEASE = "release.dsse.json"
WEIGHTS = r"[^/]*\.safetensors|(adapter|pytorch)_model[\w-]*\.bin"
"""These are never withheld, or others could be published in their place."""
# What git and the Hub's client add to a download.
OF_THE_TRANSPORT = (".git", ".gitattributes", ".cache")


class Release(Frozen):
    schema_version: Literal["1", "2"] = "2"
    files: dict[str, str]
    checkpoint: dict[str, str]
    """The published name of each of the checkpoint's files."""
    withheld: dict[str, str] = Field(default_factory=dict)
    """The digest of each of its other files, which were left out, or published without their local paths."""
    verdict: str | None = None
    imported: bool = False
    promotion_bypassed: bool
    promotion_bypass_reasons: tuple[str, ...]


def public_base(manifest: Manifest) -> str:
    """The base model's name on the Hub. A local folder is named by its digest."""
    if lineage := manifest.lineage:
        return manifest.base_model if lineage.base_model.revision else f"blake3:{lineage.base_model.digest}"
    is_a_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", manifest.base_model) and not Path(manifest.base_model).exists()
    return manifest.base_model if is_a_name else "local:unknown"


def public_manifest(path: Path, manifest: Manifest) -> str:
    """The text that is published for the manifest at `path`. A key is in it only if it is listed here."""
    public: dict[str, Any] = {"run_manifest": digest_file(path)}
    if lineage := manifest.lineage:
        public |= {"base_revision": lineage.base_model.revision, "base_files": lineage.base_model.digest}
        public |= {"parent_checkpoint": lineage.parent.checkpoint if lineage.parent else ""}
    listed = manifest.model_dump(include={"run_id", "owner", "created_at", "blake3", "eval_summary"})
    shown = Manifest(schema_version="3", base_model=public_base(manifest), public=Public(**public), **listed)
    return to_json(shown.model_dump(mode="json", exclude_unset=True)) + "\n"


def seal_release(folder: Path, facts: Mapping[str, Any], bypassed: list[str], signer: Signer) -> None:
    """It holds no time, so the same files give the same bytes, commit and CID."""
    release = Release(
        files=digest_files(folder), promotion_bypassed=bool(bypassed), promotion_bypass_reasons=tuple(bypassed), **facts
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
    entries = [entry for entry in folder.iterdir() if entry.name not in (RELEASE, *OF_THE_TRANSPORT)]
    actual = digest_files(folder, *(entry.name for entry in entries))
    differences = compare_files(release.files, actual)
    findings = Findings(
        dict.fromkeys(HASHED_PATHS), differences["changed"], differences["missing"], differences["added"]
    )
    findings.files_checked, findings.signer = len(actual), statement.key_id
    shown = {name: actual.get(published, "") for name, published in release.checkpoint.items()}
    withheld = {name: digest for name, digest in release.withheld.items() if not re.fullmatch(WEIGHTS, name)}
    findings.checks["checkpoint"] = digest_listing(withheld | shown) == manifest.blake3.checkpoint
    if not findings.checks["checkpoint"] and not findings.problems():
        findings.broken.append("the published checkpoint is not the manifest's")
    findings.notes.append("This is a published model: the run's rows and reports are not in it, and were not checked.")
    if manifest.public:
        findings.notes.append(f"The run's own manifest.json has the digest {manifest.public.run_manifest}.")
    if release.imported:
        findings.notes.append("imported: the signer published these weights, and does not say that they trained them.")
    if release.promotion_bypassed:
        findings.notes.append(f"promotion_bypassed: {'; '.join(release.promotion_bypass_reasons)}")
    return findings
