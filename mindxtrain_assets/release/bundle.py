"""The folder that is published: weights, card and public receipt. It has no row unless that is asked for."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import link_or_copy, read_json, read_jsonl, write_atomic, write_json, write_jsonl
from mindxtrain_assets.core.hashing import digest_file, walk_files
from mindxtrain_assets.core.text import some
from mindxtrain_assets.data.conversation import Conversation
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.receipt.published import (
    OF_THE_TRANSPORT,
    RELEASE,
    public_base,
    public_manifest,
    seal_release,
)
from mindxtrain_assets.provenance.receipt.signature import sign_manifest
from mindxtrain_assets.provenance.receipt.verify import verify
from mindxtrain_assets.provenance.signing.keys import signer
from mindxtrain_assets.provenance.signing.ledger import SIGNATURE
from mindxtrain_assets.provenance.standards.ml_bom import ML_BOM, ml_bom
from mindxtrain_assets.provenance.standards.model_signature import MODEL_SIGNATURE, NEEDS_P256, model_signature
from mindxtrain_assets.release.admission import Admitted
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.card import model_card
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.gguf.export import checked
from mindxtrain_assets.release.merging import merged
from mindxtrain_assets.release.sendable import CHECKPOINT_FILE
from mindxtrain_assets.release.serving.modelfile import has_learned_tools
from mindxtrain_assets.release.targets.ollama import modelfile_for

CARD = "README.md"


def files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(walk_files(folder))}


def _without_paths(value: Any, base: str, key: str = "") -> Any:
    """Libraries note where they loaded from."""
    if isinstance(value, dict):
        return {name: _without_paths(inner, base, name) for name, inner in value.items()}
    if value and isinstance(value, str) and key.endswith("name_or_path"):
        return base
    return None if isinstance(value, str) and key.endswith(("_file", "_path", "_dir")) and "/" in value else value


def _put(source: Path, target: Path, base: str) -> bool:
    """Whether it went in as it is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.name.endswith("config.json"):
        with suppress(ValueError):
            if (shown := _without_paths(settings := read_json(source), base)) != settings:
                write_json(target, shown)
                return False
    link_or_copy(source.resolve(), target)
    return True


def _put_rows(candidate: ReleaseCandidate, rows: Path, target: Path) -> None:
    """The conversations alone, without their agents and files."""
    tombstones = Registry(candidate.home).read().tombstones
    kept = (row for row in read_jsonl(rows) if row["row_id"] not in tombstones)
    target.parent.mkdir()
    write_jsonl(target, ({key: row[key] for key in Conversation.__annotations__ if key in row} for row in kept))


def _put_gguf(candidate: ReleaseCandidate, kind: GgufType, folder: Path, log: Log) -> None:
    link_or_copy(path := checked(candidate, kind, log), folder / path.name)
    if not has_learned_tools(candidate.folder):
        text = modelfile_for(candidate.base, f"./{path.name}", candidate.recipe, candidate.checkpoint)
        write_atomic(folder / "Modelfile", text)


@contextmanager
def bundle(
    admitted: Admitted,
    log: Log,
    adapter_in: str = "",
    with_merged: bool = False,
    with_dreams: bool = False,
    gguf: GgufType | None = None,
) -> Iterator[Path]:
    """A whole model always lies at the root, and an adapter in `adapter_in`."""
    candidate = admitted.candidate
    assert candidate.manifest
    if not is_adapter(candidate.checkpoint):
        adapter_in, with_merged = "", False
    rows, base = candidate.folder / "corpus" / "train.jsonl", public_base(candidate.manifest)
    if with_dreams and not rows.is_file():
        raise InputError(f"--with-dreams: {candidate.name} has no stored rows. Use `mindxtrain hf dataset`.")
    (candidate.home / "work").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".release-", dir=candidate.home / "work"), candidate.name)
    try:
        published, withheld = {}, {}
        for name, path in files_in(candidate.checkpoint).items():
            if CHECKPOINT_FILE.fullmatch(name) and _put(path, folder / (adapter_in + name), base):
                published[name] = adapter_in + name
            else:
                withheld[name] = digest_file(path)
        for name, path in files_in(merged(candidate, log)).items() if with_merged else ():
            _put(path, folder / name, base)
        if gguf:
            _put_gguf(candidate, gguf, folder, log)
        elif (folder / "config.json").exists() and not has_learned_tools(candidate.folder):
            write_atomic(folder / "Modelfile", modelfile_for(folder, ".", candidate.recipe))
        if with_dreams:
            _put_rows(candidate, rows, folder / "dreams" / rows.name)
        key, receipt = signer(candidate.home), public_manifest(candidate.folder / MANIFEST, candidate.manifest)
        write_atomic(folder / MANIFEST, receipt)
        if not admitted.is_imported:
            write_atomic(folder / SIGNATURE, sign_manifest(receipt, candidate.manifest.run_id, key))
        write_atomic(folder / CARD, model_card(admitted, with_merged, with_dreams))
        write_atomic(folder / ML_BOM, ml_bom(candidate.manifest, digest_file(candidate.folder / MANIFEST)))
        if signature := model_signature(folder, candidate.name, key, (RELEASE, *OF_THE_TRANSPORT)):
            write_atomic(folder / MODEL_SIGNATURE, signature)
        else:
            log(f"note: the release has no {MODEL_SIGNATURE}. {NEEDS_P256}")
        facts = {"checkpoint": published, "withheld": withheld, "verdict": admitted.verdict}
        seal_release(folder, facts | {"imported": admitted.is_imported}, admitted.bypassed, key)
        if problems := verify(folder / MANIFEST)[1].problems():
            raise MismatchError(f"{candidate.name} changed while it was being published: {some(problems)}.")
        yield folder
    finally:
        shutil.rmtree(folder.parent, ignore_errors=True)
