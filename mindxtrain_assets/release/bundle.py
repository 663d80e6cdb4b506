"""The folder that is published: weights, card and receipt. It has no dream text unless that is asked for."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import link_or_copy, write_atomic
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import some
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.lineage.stages import MANIFEST
from mindxtrain_assets.mei.history import Entry
from mindxtrain_assets.receipt.published import seal_release
from mindxtrain_assets.receipt.verify import verify
from mindxtrain_assets.release.card import model_card
from mindxtrain_assets.release.merging import merged
from mindxtrain_assets.release.ollama import modelfile_for
from mindxtrain_assets.release.subject import Subject
from mindxtrain_assets.serving.merged import is_adapter
from mindxtrain_assets.signing.keys import signer
from mindxtrain_assets.signing.ledger import SIGNATURE

CARD = "README.md"


def files_in(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(walk_files(folder))}


def _put(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    link_or_copy(source.resolve(), target)


@contextmanager
def bundle(
    subject: Subject,
    scored: Entry,
    bypassed: list[str],
    log: Log,
    adapter_in: str = "",
    with_merged: bool = False,
    with_dreams: bool = False,
) -> Iterator[Path]:
    """A whole model always lies at the root, and an adapter in `adapter_in`."""
    if not is_adapter(subject.checkpoint):
        adapter_in, with_merged = "", False
    rows = subject.folder / "corpus" / "train.jsonl"
    if with_dreams and not rows.is_file():
        raise InputError(f"--with-dreams: {subject.name} has no stored rows. Use `mindxtrain hf dataset`.")
    (subject.home / "work").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".release-", dir=subject.home / "work"), subject.name)
    try:
        published = {}
        for name, path in files_in(subject.checkpoint).items():
            published[name] = adapter_in + name if adapter_in + name != CARD else f"checkpoint-{CARD}"
            _put(path, folder / published[name])
        for name, path in files_in(merged(subject, log)).items() if with_merged else ():
            _put(path, folder / name)
        if (folder / "config.json").exists():
            sampling: dict[str, int | float | str] = {"temperature": 0.7, "repeat_penalty": 1.3}
            write_atomic(
                folder / "Modelfile", modelfile_for(folder, ".", sampling, subject.recipe.model.trust_remote_code)
            )
        for name in filter(lambda name: (subject.folder / name).is_file(), (MANIFEST, SIGNATURE)):
            _put(subject.folder / name, folder / name)
        if adapter_in and (train_log := subject.folder / "train.log").is_file():
            write_atomic(folder / train_log.name, redact(train_log.read_text(errors="replace")))
        if with_dreams:
            _put(rows, folder / "dreams" / rows.name)
        write_atomic(folder / CARD, model_card(subject, scored, bypassed, with_merged, with_dreams))
        seal_release(folder, published, bypassed, signer(subject.home))
        if problems := verify(folder / MANIFEST)[1].problems():
            raise MismatchError(f"{subject.name} changed while it was being published: {some(problems)}.")
        yield folder
    finally:
        shutil.rmtree(folder.parent, ignore_errors=True)
