"""Signed statements that a row is or is not in a generation's weights, and the certificates that bundle them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from securesystemslib.signer import Key, Signer

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.files import to_json_line
from mindxtrain_assets.core.models import Frozen, read_model
from mindxtrain_assets.core.text import decode
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import LEARNED, MANIFEST
from mindxtrain_assets.provenance.receipt.verify import verify
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed, sign, subject_of

PROOF, CERTIFICATE = "row-proof", "erasure-certificate"
MOST_BYTES = 1 << 28


class Proof(Frozen):
    """Its statement's subject is the generation's manifest."""

    schema_version: Literal["1"] = "1"
    generation: str
    checkpoint: str
    row_id: str
    included: bool
    learned_as: str | None = None
    """The id under which the weights saw the row, if its file was read in another way then."""


class Model(Frozen):
    generation: str
    manifest: str | None
    """None for one that is unfinished."""
    learned: bool | None
    """Whether it learned a row of the request. None for an imported checkpoint."""
    has_weights: bool
    is_champion: bool
    is_served: bool
    was_published: bool


class Certificate(Frozen):
    """Its statement's subject is the ledger's last line."""

    schema_version: Literal["1"] = "1"
    request: str
    requested_at: str
    issued_at: str
    row_ids: tuple[str, ...]
    subjects: int
    purged: bool
    text_still_in: tuple[str, ...]
    """The generations that still store the text of a row."""
    models: tuple[Model, ...]
    proofs: tuple[dict[str, Any], ...]
    """An envelope for each row and each finished generation that still has weights."""

    @property
    def left_to_do(self) -> list[str]:
        """What keeps the erasure from being complete."""
        learned = [model for model in self.models if model.learned]
        return [
            *(f"{name} still stores the text" for name in self.text_still_in),
            *(f"{m.generation} learned it, and is still served" for m in learned if m.is_served),
            *(f"{m.generation} learned it, and its weights are still stored" for m in learned if m.has_weights),
            *(f"{m.generation} learned it, and was published" for m in learned if m.was_published),
            *(f"{m.generation} was imported, so its rows are unknown" for m in self.models if m.learned is None),
        ]


def manifest_subject(run: Path) -> dict[str, Any]:
    return subject_of(MANIFEST, (run / MANIFEST).read_bytes())


def sign_proof(proof: Proof, subject: dict[str, Any], signer: Signer) -> str:
    return sign(PROOF, subject, proof.model_dump(mode="json"), signer)


@dataclass
class Checked:
    """The result of checking a file. What is not valid states nothing."""

    problems: list[str] = field(default_factory=list)
    signer: str | None = None
    proofs: list[tuple[Proof, dict[str, Any]]] = field(default_factory=list)
    """Each with its subject."""
    certificate: Certificate | None = None
    runs: list[str] = field(default_factory=list)
    """The generations against whose own files it was checked."""

    def to_dict(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"valid": not self.problems, "generation": None, "row_id": None, "included": None}
        stated = [
            p.model_dump(exclude={"schema_version"}) | {"manifest": of["digest"]["blake3"]} for p, of in self.proofs
        ]
        if self.certificate and not self.problems:
            facts |= self.certificate.model_dump(mode="json") | {"proofs": stated}
            facts["left_to_do"] = self.certificate.left_to_do
        elif not self.problems:
            facts |= stated[0]
        return facts | {"signer": self.signer, "checked_against": self.runs, "problems": self.problems}

    def hold_against(self, run: Path, trust: Sequence[Path]) -> None:
        """Verifies the run folder, and compares its list of learned rows with the proofs that are about it."""
        own = [proof for proof, subject in self.proofs if subject == manifest_subject(run)]
        if not own:
            self.problems.append(f"it is not about the manifest in {run}")
            return
        try:
            manifest, findings = verify(run / MANIFEST, trust=trust)
            if findings.problems():
                self.problems.append(f"{manifest.run_id} {findings.verdict}")
                return
            learned = read_model(Learned, run / LEARNED, "list of learned rows")
        except MindxtrainError as error:
            self.problems.append(str(error))
            return
        rows = learned.row_ids
        for proof in own:
            found = manifest.run_id, manifest.blake3.checkpoint, not rows.isdisjoint([proof.row_id, proof.learned_as])
            if not learned.is_known or found != (proof.generation, proof.checkpoint, proof.included):
                self.problems.append(f"the files of {manifest.run_id} contradict what it says of {proof.row_id}")
        self.runs.append(manifest.run_id)


def open_proofs(path: Path, trusted: list[Key]) -> Checked:
    """Checks the signatures of a proof or a certificate."""
    checked = Checked()
    try:
        with path.open("rb") as file:
            envelopes = [decode(file.read(MOST_BYTES), path.name).encode()]
        with suppress(BadSignature):  # Opening it as a proof then says what is wrong.
            outer = open_signed(CERTIFICATE, envelopes[0], trusted)
            checked.certificate, checked.signer = Certificate(**outer.predicate), outer.key_id
            envelopes = [to_json_line(each).encode() for each in checked.certificate.proofs]
        for statement in (open_signed(PROOF, envelope, trusted) for envelope in envelopes):
            checked.proofs.append((Proof(**statement.predicate), statement.subject))
            checked.signer = checked.signer or statement.key_id
    except ValidationError:
        checked.problems.append(f"{path.name} was written by a later release. Upgrade mindxtrain")
    except BadSignature as error:
        checked.problems.append(f"{path.name} {str(error).replace('`receipt --trust`', '--trust')}")
    except MindxtrainError as error:
        checked.problems.append(str(error))
    return checked


def sign_certificate(certificate: Certificate, last_ledger_line: bytes, signer: Signer) -> str:
    return sign(CERTIFICATE, subject_of("ledger", last_ledger_line), certificate.model_dump(mode="json"), signer)
