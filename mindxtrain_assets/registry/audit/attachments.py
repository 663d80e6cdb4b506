"""The files in other people's formats that go with a report."""

from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.keys import own_signer, signs_for
from mindxtrain_assets.provenance.standards.ml_bom import ML_BOM, ml_bom
from mindxtrain_assets.provenance.standards.model_signature import MODEL_SIGNATURE, NEEDS_P256, model_signature


def attachments(run: RunFolder) -> tuple[dict[str, str], str | None]:
    """Each one's text by name, and why the model signature is not among them. The generation must verify."""
    files = {ML_BOM: ml_bom(run.verified(), run.manifest_digest)}
    if not run.has_weights:
        return files, "There is no model signature, as gc has freed the weights."
    if not run.learned().is_known:
        return files, "There is no model signature, as the checkpoint was imported."
    if not (signs_for(run.home) and (run.home / "keys" / f"{own_signer(run.home).public_key.keyid[:16]}.pub").exists()):
        return files, "There is no model signature, as this was written without a private key that signs for the home."
    signature = model_signature(run.of("checkpoint"), run.name, own_signer(run.home))
    return (files | {MODEL_SIGNATURE: signature}, None) if signature else (files, NEEDS_P256)
