"""Makes proofs and erasure certificates from the home's generations and ledger."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, generations_in
from mindxtrain_assets.provenance.proofs import (
    Certificate,
    Model,
    Proof,
    manifest_subject,
    sign_certificate,
    sign_proof,
)
from mindxtrain_assets.provenance.signing.keys import signer
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger, lines_of
from mindxtrain_assets.provenance.signing.tombstones import weight_digests
from mindxtrain_assets.registry.audit.forget import REQUEST, folders_with_rows
from mindxtrain_assets.registry.audit.holdings import Holdings
from mindxtrain_assets.registry.audit.search import full_id


def _proof(run: RunFolder, checkpoint: str, row_id: str, learned_as: str | None) -> Proof:
    other = None if learned_as == row_id else learned_as
    return Proof(generation=run.name, checkpoint=checkpoint, row_id=row_id, included=bool(learned_as), learned_as=other)


def prove(run: RunFolder, row_id: str) -> tuple[Proof, str]:
    """The proof, and its envelope."""
    checkpoint, learned = run.verified().blake3.checkpoint, run.learned()
    if not learned.is_known:
        raise InputError(f"The checkpoint of {run.name} was imported, so its rows are unknown and nothing is proved.")
    same = [row_id, *sorted(Holdings([row_id]).other_readings(folders_with_rows(run.home)))]
    learned_as = next(filter(learned.row_ids.__contains__, same), None)
    if not learned_as and (maker := _learned_by_its_base(run, same)):
        raise InputError(f"The base model of {run.name} is {maker}, which learned the row. Prove it of {maker}.")
    proof = _proof(run, checkpoint, row_id, learned_as)
    return proof, sign_proof(proof, manifest_subject(run.path), signer(run.home))


def _learned_by_its_base(run: RunFolder, row_ids: Collection[str]) -> str | None:
    """The generation that learned one of the rows, and whose weights were given to this one as `model.name`."""
    taken = run.weights_taken_in()
    for other in generations_in(run.home):
        own = weight_digests(getattr(other.record("checkpoint"), "files", {}))
        if other != run and own and own <= taken and not other.learned().row_ids.isdisjoint(row_ids):
            return other.name
    return None


def _entries_of(registry: Registry, asked: Sequence[str]) -> list[Entry]:
    requests = {each for each in asked if each.startswith(REQUEST)}
    row_ids = {full_id(registry.home, each) for each in asked if each not in requests}
    entries = [e for e in registry.entries if e.row_id in row_ids or e.details.get("request") in requests]
    known = {name for entry in entries for name in (entry.row_id, entry.details.get("request"))}
    if unknown := sorted((requests | row_ids) - known):
        raise InputError(
            f"The ledger has no request or forgotten row {unknown[0]}. `mindxtrain audit ledger` lists them."
        )
    return entries


def _model(registry: Registry, run: RunFolder, row_ids: Collection[str]) -> Model:
    learned = run.learned()
    has_it = not learned.row_ids.isdisjoint(row_ids) or any(row in row_ids for row in registry.taint(run))
    return Model(
        generation=run.name,
        manifest=run.manifest_digest if run.is_sealed else None,
        learned=has_it or (False if learned.is_known else None),
        has_weights=run.has_weights,
        is_champion=run in registry.champions().values(),
        is_served=any(entry.generation == run.name for entry in registry.served.values()),
        was_published=any(entry.kind == "publish" and entry.generation == run.name for entry in registry.entries),
    )


def certify(home: Path, asked: Sequence[str]) -> tuple[Certificate, str]:
    """For requests by name, or for forgotten rows. It says how things stand now. Gives its envelope too."""
    registry, key, runs = Registry(home).read(), signer(home), generations_in(home)
    entries = _entries_of(registry, asked)
    ids = {str(e.row_id) for e in entries}.union(*(e.details.get("forgotten_before", ()) for e in entries))
    rows = sorted(ids - subjects_among(ids))
    holdings, models, proofs = Holdings(ids), [_model(registry, run, ids) for run in runs], []
    for run, model in zip(runs, models, strict=True):
        holdings.look(run.path)
        learned = run.learned().row_ids
        if run.is_sealed and model.has_weights and model.learned == (not learned.isdisjoint(ids)):
            checkpoint, subject = run.verified().blake3.checkpoint, manifest_subject(run.path)
            own = (_proof(run, checkpoint, row, row if row in learned else None) for row in rows)
            proofs += [json.loads(sign_proof(proof, subject, key)) for proof in own]
    certificate = Certificate(
        request=", ".join(each if each.startswith(REQUEST) else full_id(home, each) for each in asked),
        requested_at=entries[0].at,
        issued_at=timestamp(),
        row_ids=tuple(rows),
        subjects=len(ids) - len(rows),
        purged=ids <= registry.purged,
        text_still_in=tuple(run.name for run in runs if holdings.places(run.path)),
        models=tuple(models),
        proofs=tuple(proofs),
    )
    return certificate, sign_certificate(certificate, lines_of(Ledger(home).path)[-1], key)
