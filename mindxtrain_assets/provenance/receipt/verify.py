"""Verifies a run folder against its manifest: every file is hashed again and the chain is rebuilt."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import compare_files, digest_bytes, digest_files, irregular_entries
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.core.packs import pack_path
from mindxtrain_assets.provenance.artifacts import LOGS, digest_of_path
from mindxtrain_assets.provenance.receipt.authorship import is_a_generation
from mindxtrain_assets.provenance.receipt.build import derived_fields, recorded_files
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import HASHED_PATHS, Manifest
from mindxtrain_assets.provenance.receipt.published import RELEASE, verify_release
from mindxtrain_assets.provenance.receipt.signature import (
    Amendment,
    amend,
    amendment_files,
    read_amendments,
    signed_pack,
    signer_of,
)
from mindxtrain_assets.provenance.receipt.verify_v1 import verify_v1
from mindxtrain_assets.provenance.record import Record, record_path
from mindxtrain_assets.provenance.signing.envelope import BadSignature, signers_of
from mindxtrain_assets.provenance.signing.keys import (
    keys_of_this_user,
    not_yet_trusted,
    read_public_key,
    untrusted_keys_of,
)
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import differing_keys

# What serving leaves in a run folder, as in 1.x.
UNHASHED = ("serve", "ollama_push", LOGS)
# Those of the first release. A stage that came later is verified from its record, and never required.
_IN_EVERY_RECEIPT = (
    "recipe", "base_model", "tombstones", "parent", "dream_snapshot", "corpus_tables", "dream_corpus", "packed_shards",
    "autotune_plan", "checkpoint", "quantized_model", "eval_report", "mei_score",
)  # fmt: skip


def _chain_breaks(records: Mapping[str, Record]) -> Iterator[str]:
    for name, record in records.items():
        if record.key != record.cache_key.digest or record.cache_key.asset != name:
            yield f"{name}: its key is not that of its inputs"
        if not record.paths or record.digest != digest_of_path(record.paths[0], record.files):
            yield f"{name}: its digest is not that of its files"
        for source, digest in record.cache_key.inputs.items():
            if source not in records or records[source].digest != digest:
                yield f"{name}: was made from another {source}"


def _field_breaks(run: Path, manifest: Manifest, records: Mapping[str, Record]) -> Iterator[str]:
    stated = manifest.model_dump(mode="json")
    top, lineage = derived_fields(run, records)
    yield from (f"{key}: differs from the run's files" for key in top if top[key] != stated[key])
    del lineage["source_count" if manifest.schema_version == "2" else "sources"]
    yield from (
        f"lineage.{key}: differs from the run's files" for key in lineage if lineage[key] != stated["lineage"][key]
    )
    recipe = load_recipe(run / HASHED_PATHS["config_yaml"]).flat()
    for name, record in records.items():
        if keys := [key for key, value in record.cache_key.settings.items() if recipe.get(key) != value]:
            yield f"{name}: was made with another {', '.join(keys)}"


def _unpack(run: Path, amendments: Sequence[Amendment], recorded: dict[str, str], actual: dict[str, str]) -> None:
    """Adds the signed chain of packs to what is `recorded`, and the files that it gives back to what is `actual`."""
    signed = (each for amendment in amendments if amendment.kind == "pack" for each in amendment.files.items())
    recorded |= {name: digest for name, digest in signed if digest and name in actual}
    if pack := signed_pack(run, amendments):
        with suppress(MismatchError):  # The pack that breaks the chain is then changed or missing, as are the files.
            for each in pack.chain():
                recorded[each.path.relative_to(run).as_posix()] = each.digest
                if each.base_digest:
                    recorded[pack_path(run, each.number - 1).relative_to(run).as_posix()] = each.base_digest
            actual |= {name: digest_bytes(pack.rebuilt(name)) for name in pack.digests if name not in actual}


def verify_files(
    path: Path, manifest: Manifest, config: Path | None = None, amendments: Sequence[Amendment] = ()
) -> Findings:
    """Verifies the files of a manifest that lies, or is about to lie, at `path`."""
    run = path.parent
    if manifest.lineage is None:
        return verify_v1(run, manifest, config)
    records = manifest.lineage.assets
    recorded = recorded_files(records)
    for name, record in records.items():
        recorded[record_path(run, name).relative_to(run).as_posix()] = digest_bytes(record.to_json().encode())
    entries = [entry.name for entry in run.iterdir() if entry.name not in (path.name, SIGNATURE, *UNHASHED)]
    actual = digest_files(run, *entries) if entries else {}
    for amendment in amendment_files(run):
        actual.pop(amendment.relative_to(run).as_posix(), None)
    _unpack(run, amendments, recorded, actual)
    expected, unpurged = amend(recorded, actual, amendments)
    differences = compare_files(expected, actual)
    findings = Findings({}, differences["changed"], differences["missing"], differences["added"])
    findings.added += irregular_entries(run, *entries) if entries else []
    findings.files_checked = len(actual)
    findings.broken += [f"{name}: its purge was interrupted; run `audit forget --purge` again" for name in unpurged]
    findings.notes += map(str, amendments)
    findings.purged = sorted({row for amendment in amendments for row in amendment.row_ids})
    findings.freed = sorted({name for amendment in amendments if amendment.kind == "gc" for name in amendment.files})
    as_signed = {name: digest for name, digest in recorded.items() if name not in expected} | actual
    for key, name in HASHED_PATHS.items():
        findings.checks[key] = digest_of_path(name, as_signed) == getattr(manifest.blake3, key)
    if any(name.startswith("shards/") for names in differences.values() for name in names):
        findings.checks["dataset"] = False
    findings.broken += _chain_breaks(records)
    findings.broken += [f"{name}: is not in the manifest" for name in _IN_EVERY_RECEIPT if name not in records]
    if not findings.problems():
        try:
            findings.broken += _field_breaks(run, manifest, records)
        except (InputError, OSError, KeyError, TypeError, ValueError):
            findings.broken.append("the files that the manifest lists do not make up a generation")
    if config and findings.checks["config_yaml"]:
        keys = differing_keys(load_recipe(config).flat(), load_recipe(run / HASHED_PATHS["config_yaml"]).flat())
        if keys:
            findings.notes.append(f"The run's own snapshot was verified. {config} differs in {', '.join(keys)}.")
    return findings


def verify(path: Path, config: Path | None = None, trust: Sequence[Path] = ()) -> tuple[Manifest, Findings]:
    """Reads only the folder that the manifest lies in; a 1.x run may keep its recipe and shards outside."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (resolving would follow a linked manifest elsewhere)
    if config and not config.is_file():
        raise InputError(f"{config}: no such recipe file. Check --config.")
    trusted = [read_public_key(each) for each in trust] or keys_of_this_user()
    is_in_a_home = path.parent.parent.name == "runs" and not trust
    carried = untrusted_keys_of(path.parent.parent.parent) if is_in_a_home else {}
    readable = [*trusted, *carried.values()]
    signer, amendments, fault = None, [], None
    if path.is_file():
        try:
            signer, amendments = signer_of(path, readable), read_amendments(path, readable)
        except BadSignature as error:
            fault = str(error)
    try:
        manifest = read_model(Manifest, path, "manifest")
    except InputError as error:
        if fault and is_a_generation(path.parent):
            raise MismatchError(f"{fault}.\n{error}") from None
        raise
    if path.with_name(RELEASE).exists() and not record_path(path.parent, "checkpoint").exists():
        findings = verify_release(path, manifest, trusted)
        findings.broken += [fault] if fault and manifest.lineage and not findings.broken else []
        return manifest, findings
    findings = verify_files(path, manifest, config, amendments)
    if fault and (trust or manifest.lineage):
        findings.broken.append(fault)
    elif fault and is_a_generation(path.parent):
        findings.broken.append(f"{path.name} claims a run of 1.x, but a signed generation was made here, and {fault}")
    elif not fault:
        signers = {signer, *signers_of(amendment_files(path.parent))}
        findings.untrusted += [not_yet_trusted(file) for file, key in carried.items() if key.keyid in signers]
    findings.signer = None if findings.untrusted else signer
    return manifest, findings
