"""Writes and signs the receipt that finishes a generation, or verifies the one that is there."""

from mindxtrain_assets.clients.git import head_commit
from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.home import shown
from mindxtrain_assets.pipeline.context import Context, Materialized
from mindxtrain_assets.pipeline.display import Metadata, Page, table
from mindxtrain_assets.pipeline.stage import ChecksFailed
from mindxtrain_assets.pipeline.store import current
from mindxtrain_assets.provenance.artifacts import RECEIPT, Artifact
from mindxtrain_assets.provenance.receipt.build import build_manifest
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.verify import verify_files
from mindxtrain_assets.provenance.signing.keys import signer
from mindxtrain_assets.stages.manifest import VERIFIES


def preflight(context: Context) -> None:
    signer(context.run.home)


def _drafted(context: Context) -> tuple[Manifest, Findings]:
    run = context.run
    records = {each.name: current(run, each.name, context.recipe, context.stages) for each in context.stage.inputs}
    for name, record in run.records().items():
        if name not in records:
            folder = run.set_aside(Artifact(name, record.paths[0], record.paths[1:]))
            context.log(f"the recipe no longer has the stage {name}, whose files are now in {folder and shown(folder)}")
    manifest = build_manifest(run.path, records, head_commit())
    return manifest, verify_files(RECEIPT.under(run.path), manifest)


def seal(context: Context) -> Materialized:
    run, reused = context.run, context.run.is_sealed
    try:
        manifest, findings = run.examined() if reused else _drafted(context)
        if findings.problems():
            raise MismatchError(f"{run.name} {findings.verdict}")
    except MismatchError as error:
        raise ChecksFailed(str(error), {VERIFIES.name: str(error)}, error.exit_code) from None
    if not reused:
        run.seal(to_json(manifest.model_dump(mode="json")))
    context.log("reused" if reused else "done")

    lineage = manifest.lineage
    assert lineage
    digests = [(name, record.digest, ", ".join(record.cache_key.inputs)) for name, record in lineage.assets.items()]
    metadata: Metadata = {
        "digests": table(["asset", "BLAKE3", "made from"], digests),
        "base model": f"{manifest.base_model} at {lineage.base_model.revision or 'a local folder'}",
        "source files": lineage.files_read,
        "each source file": Page("sources"),
        "signed by the key": str(findings.signer or signer(run.home).public_key.keyid)[:16],
        "manifest, report and verifying": Page("overview"),
        "hardware": lineage.hardware.model_dump(mode="json"),
        "blake3": run.manifest_digest,
        "path": RECEIPT.under(run.path),
    }
    checks = {VERIFIES.name: (True, f"{findings.files_checked} files checked")}
    return Materialized(run.manifest_digest, reused, metadata, checks)
