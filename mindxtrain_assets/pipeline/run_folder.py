"""One generation's folder: what is in it, whether that is current, and how an artifact gets there whole."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mindxtrain_assets.core.disk import blaming_a_full_disk, keep_reserve
from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import sync, sync_tree, write_atomic
from mindxtrain_assets.core.hashing import compare_files, digest_file, digest_files, irregular_entries
from mindxtrain_assets.core.home import lock_in, shown
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.core.text import some, suggest
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import LEARNED, MANIFEST, RECORDED, RECORDS, Artifact
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.receipt.authorship import note_generation
from mindxtrain_assets.provenance.receipt.findings import Findings
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.signature import (
    AMENDMENTS,
    Amendment,
    amend,
    amendment_files,
    read_amendments,
    sign_amendment,
    sign_manifest,
    signed_pack,
)
from mindxtrain_assets.provenance.receipt.verify import verify
from mindxtrain_assets.provenance.record import Record, read_record, record_path
from mindxtrain_assets.provenance.signing.envelope import BadSignature
from mindxtrain_assets.provenance.signing.keys import signer, trusted_keys
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.types import check_generation_name


def damage(folder: Path, record: Record, amendments: Sequence[Amendment] = (), only: str | None = None) -> list[str]:
    recorded = {name: digest for name, digest in record.files.items() if not only or f"{name}/".startswith(f"{only}/")}
    actual = digest_files(folder, *([only] if only else record.paths))
    if recorded.keys() - actual.keys() and (pack := signed_pack(folder, amendments)):
        actual = {name: digest for name, digest in pack.digests.items() if name in recorded} | actual
    differences = compare_files(amend(recorded, actual, amendments)[0], actual)
    differences["added"] += irregular_entries(folder, *([only] if only else record.paths))
    return [f"{name} ({kind})" for kind, names in differences.items() for name in names]


@dataclass(frozen=True)
class RunFolder:
    home: Path
    name: str

    def __post_init__(self) -> None:
        check_generation_name(self.name)

    @property
    def path(self) -> Path:
        return self.home / "runs" / self.name

    @property
    def is_sealed(self) -> bool:
        return (self.path / MANIFEST).exists()

    @property
    def manifest_digest(self) -> str:
        return digest_file(self.path / MANIFEST)

    def of(self, asset: str) -> Path:
        return RECORDED[asset].under(self.path)

    def record(self, asset: str) -> Record | None:
        return read_record(self.path, asset)

    def records(self) -> dict[str, Record]:
        """All that it has: the built-in ones in the order of the graph, then those of a user's stages."""
        names = {**RECORDED, **dict.fromkeys(sorted(path.stem for path in self.path.glob(f"{RECORDS}/[!.]*.json")))}
        return {name: record for name in names if (record := self.record(name))}

    def recipe(self) -> Recipe:
        self.require("recipe")
        return load_recipe(self.of("recipe"))

    def amendments(self) -> list[Amendment]:
        try:
            return read_amendments(self.path / MANIFEST, trusted_keys()) if amendment_files(self.path) else []
        except BadSignature as error:
            raise MismatchError(f"{self.name} does not verify: {error}.") from None

    def require(self, asset: str, only: str | None = None) -> Record:
        """The asset's record, once its files, or those of the `only` path, are known to match it."""
        record = self.record(asset)
        if record is None:
            raise InputError(f"Generation {self.name} has no {asset} yet. Materialize {asset} first.")
        if damaged := damage(self.path, record, self.amendments(), only):
            fix = "Restore the files, or run under another name" if self.is_sealed else f"Materialize {asset} again"
            raise MismatchError(f"{asset} of {self.name} differs from its record: {some(damaged)}. {fix}.")
        return record

    def checked(self, asset: str, name: str) -> Path:
        """Read it through `core.files`, `core.models` or `core.packs`, as gc may have packed it."""
        self.require(asset, only=name)
        return self.path / name

    def learned(self) -> Learned:
        """Nothing, until there is a checkpoint."""
        if not self.is_sealed and self.record("checkpoint") is None:
            return Learned()
        return read_model(Learned, self.checked("checkpoint", LEARNED), "list of learned rows")

    def weights_taken_in(self) -> set[str]:
        """The digests of its base model's files and of its checkpoint's, which may have been imported."""
        base = read_pin(self.of("base_model")).files if self.record("base_model") else {}
        return {*base.values(), *getattr(self.record("checkpoint"), "files", {}).values()}

    @property
    def has_weights(self) -> bool:
        return any(self.of("checkpoint").glob("*.safetensors"))

    def examined(self) -> tuple[Manifest, Findings]:
        if not self.is_sealed:
            raise InputError(f"Generation {self.name} has no manifest. Finish it with `mindxtrain run`.")
        return verify(self.path / MANIFEST)

    def verified(self) -> Manifest:
        manifest, findings = self.examined()
        if findings.problems():
            raise MismatchError(f"{self.name} {findings.verdict}")
        return manifest

    def lock(self) -> FileLock:
        """One writer at a time. The system frees the lock of a process that dies."""
        return lock_in(self.home, f"{self.name}.lock")

    @contextmanager
    def locked(self, log: Callable[[str], None]) -> Iterator[None]:
        lock = self.lock()
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log(f"waiting for another run of {self.name}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """An empty folder on the same file system. What a killed run left is cleared; hold the lock."""
        root = self.home / "work" / self.name
        shutil.rmtree(root, ignore_errors=True)
        folder = root / uuid.uuid4().hex[:8]
        folder.mkdir(parents=True)
        try:
            with blaming_a_full_disk(folder):
                yield folder
        finally:
            shutil.rmtree(root, ignore_errors=True)

    def set_aside(self, artifact: Artifact) -> Path | None:
        """Moves what the asset's paths hold to `superseded/`, so that nothing is ever overwritten."""
        entries = [f"{RECORDS}/{artifact.name}.json", *artifact.paths]
        present = [entry for entry in entries if (self.path / entry).exists()]
        if not present:
            return None
        folder = self.home / "superseded" / self.name / f"{artifact.name}-{uuid.uuid4().hex[:8]}"
        (folder / RECORDS).mkdir(parents=True)
        for entry in present:
            (self.path / entry).rename(folder / entry)
        return folder

    def publish(self, staging: Path, record: Record) -> None:
        """Renames whole files and folders into place. The record goes last and makes them count."""
        write_atomic(staging / "record", record.to_json())
        sync_tree(staging)
        (self.path / RECORDS).mkdir(parents=True, exist_ok=True)
        for entry in record.paths:
            if (staging / entry).exists():
                (staging / entry).rename(self.path / entry)
        sync(self.path)
        (staging / "record").rename(record_path(self.path, record.cache_key.asset))
        sync(self.path / RECORDS)

    def seal(self, manifest: str) -> None:
        files = {SIGNATURE: sign_manifest(manifest, self.name, signer(self.home)), MANIFEST: manifest}
        with self.workspace() as work:
            for name, text in files.items():
                write_atomic(work / name, text)
                (work / name).rename(self.path / name)
                sync(self.path)
        note_generation(self.path, manifest)
        keep_reserve(self.home)

    def add_amendment(self, amendment: Amendment, work: Path) -> None:
        """Signs a change to a finished generation, before it is made."""
        write_atomic(work / "amendment", sign_amendment(self.path, amendment, signer(self.home)))
        (self.path / AMENDMENTS).mkdir(exist_ok=True)
        (work / "amendment").rename(self.path / AMENDMENTS / f"{len(amendment_files(self.path)) + 1:06}.dsse.json")
        sync(self.path / AMENDMENTS)

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"Generation {self.name} is finished and cannot change, and this run differs in {what}. "
            f"Choose another name with --name; {shown(self.path)} stays as it is."
        )


def generations_in(home: Path) -> list[RunFolder]:
    """Oldest first. Runs of 1.x have no records and are left out."""
    records = home.glob(f"runs/[!.]*/{RECORDS}/recipe.json")
    runs = [RunFolder(home, path.parent.parent.name) for path in sorted(records)]
    return sorted(runs, key=lambda run: getattr(run.record("recipe"), "created_at", ""))


def find_generation(home: Path, name: str) -> RunFolder:
    run = RunFolder(home, name)
    if run.record("recipe") is None:
        if run.path.is_dir():
            raise InputError(f"{shown(run.path)} has no lineage records; a run of 1.x can only be verified.")
        names = [known.name for known in generations_in(home)]
        raise InputError(f"{shown(home)} has no generation {name}.{suggest(name, names)} See `mindxtrain status`.")
    return run
