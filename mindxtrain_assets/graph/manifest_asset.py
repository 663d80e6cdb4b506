"""The receipt that finishes a generation."""

from dagster import (
    AssetCheckResult,
    AssetCheckSpec,
    AssetExecutionContext,
    DataVersion,
    MaterializeResult,
    MetadataValue,
    asset,
)

from mindxtrain_assets.clients.git import head_commit
from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.core.text import some
from mindxtrain_assets.graph.markdown import Metadata, table
from mindxtrain_assets.graph.partitions import generations
from mindxtrain_assets.graph.step import step
from mindxtrain_assets.pipeline.stages import MANIFEST, STAGES
from mindxtrain_assets.pipeline.store import StoreResource
from mindxtrain_assets.provenance.receipt.build import build_manifest
from mindxtrain_assets.provenance.receipt.verify import verify, verify_files

_VERIFIES = AssetCheckSpec(
    "receipt_verifies",
    asset="manifest",
    description="Every file matches its digest, and every asset was made from the ones recorded.",
    blocking=True,
    partitions_def=generations,
)


# Every other asset lies upstream of mei_score; an edge from each would only hide the shape of the graph.
@asset(
    partitions_def=generations,
    deps=["mei_score"],
    group_name="results",
    kinds={"json"},
    check_specs=[_VERIFIES],
)
def manifest(context: AssetExecutionContext, store: StoreResource) -> MaterializeResult:
    """The signed BLAKE3 receipt of every asset upstream. Once it exists, the generation cannot change."""
    with step(context, store, "manifest") as current:
        run, reused = current.run, current.run.is_sealed
        path = run.path / MANIFEST
        if reused:
            written, findings = verify(path)
        else:
            recipe = run.recipe()
            written = build_manifest(run.path, {name: run.current(name, recipe) for name in STAGES}, head_commit())
            findings = verify_files(path, written)
        if problems := findings.problems():
            raise MismatchError(f"{run.name} does not verify: {some(problems)}. Restore or remove these files.")
        if not reused:
            run.seal(to_json(written.model_dump(mode="json")))
        current.log("reused" if reused else "done")
        digest = digest_file(path)

    assert written.lineage
    assets = written.lineage.assets
    metadata: Metadata = {
        "digests": table(
            ["asset", "BLAKE3", "made from"],
            [(n, r.digest, ", ".join(r.cause.inputs)) for n, r in assets.items()],
        ),
        "base model": f"{written.base_model} at {written.lineage.base_model.revision or 'a local folder'}",
        "source files": len(written.lineage.sources),
        "hardware": MetadataValue.json(written.lineage.hardware.model_dump(mode="json")),
        "blake3": digest,
        "path": MetadataValue.path(path),
        "reused": reused,
    }
    checks = [AssetCheckResult(passed=not problems, metadata={"files checked": findings.files_checked})]
    return MaterializeResult(data_version=DataVersion(digest), metadata=metadata, check_results=checks)
