"""The signature of a manifest, and the signed amendments that say what was erased from its folder since."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from securesystemslib.signer import Key, Signer

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.packs import PACKED, Pack, last_pack
from mindxtrain_assets.core.text import some
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.signing.envelope import BadSignature, Statement, open_signed, sign, subject_of
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE

AMENDMENTS = "amendments"


class Amendment(Frozen):
    kind: Literal["purge", "gc", "pack"]
    at: str
    row_ids: tuple[str, ...] = ()
    files: dict[str, str | None]
    """Each file's new digest; None where it was removed. A pack is the only file that an amendment adds."""

    def __str__(self) -> str:
        if self.kind == "pack":
            return f"gc packed its lists into {some(sorted(self.files))} on {self.at}."
        what = f"The text of row {some(self.row_ids)} was purged from" if self.kind == "purge" else "gc freed"
        return f"{what} {some(sorted(self.files))} on {self.at}."


def sign_manifest(text: str, generation: str, signer: Signer) -> str:
    return sign("receipt", subject_of(MANIFEST, text.encode()), {"generation": generation}, signer)


def sign_amendment(run: Path, amendment: Amendment, signer: Signer) -> str:
    subject = subject_of(MANIFEST, (run / MANIFEST).read_bytes())
    return sign("amendment", subject, amendment.model_dump(mode="json"), signer)


def open_beside(kind: str, path: Path, manifest: Path, trusted: list[Key]) -> Statement:
    name = path.relative_to(manifest.parent).as_posix()
    if not path.is_file():
        raise BadSignature(f"{name} is missing, so nothing vouches for the manifest")
    try:
        statement = open_signed(kind, path.read_bytes(), trusted)
    except BadSignature as error:
        raise BadSignature(f"{name} {error}") from None
    if statement.subject != subject_of(MANIFEST, manifest.read_bytes()):
        raise BadSignature(f"{manifest.name} is not the manifest that {name} signs; it was altered")
    return statement


def signer_of(manifest: Path, trusted: list[Key]) -> str:
    return open_beside("receipt", manifest.with_name(SIGNATURE), manifest, trusted).key_id


def amendment_files(run: Path) -> list[Path]:
    return sorted(run.glob(f"{AMENDMENTS}/[0-9]*.dsse.json"))


def read_amendments(manifest: Path, trusted: list[Key]) -> list[Amendment]:
    paths = amendment_files(manifest.parent)
    return [Amendment(**open_beside("amendment", path, manifest, trusted).predicate) for path in paths]


def signed_pack(run: Path, amendments: Sequence[Amendment]) -> Pack | None:
    """The generation's pack, if it has one that is whole and that an amendment names."""
    signed = {file for each in amendments if each.kind == "pack" for file in each.files.items()}
    with suppress(MismatchError):
        if signed and (pack := last_pack(run)) and (f"{PACKED}/{pack.path.name}", pack.digest) in signed:
            return pack
    return None


def amend(
    recorded: Mapping[str, str], actual: Mapping[str, str], amendments: Sequence[Amendment]
) -> tuple[dict[str, str], list[str]]:
    """What the recorded files should be now, and those that an interrupted purge has yet to reach."""
    expected, unpurged = dict(recorded), []
    for amendment in amendments:
        for name, digest in amendment.files.items():
            if name not in expected or digest == expected[name]:
                continue
            if actual.get(name) == expected[name]:  # An amendment is signed before it is carried out.
                unpurged += [name] * (amendment.kind == "purge")
            elif digest is None:
                del expected[name]
            else:
                expected[name] = digest
    return expected, unpurged
