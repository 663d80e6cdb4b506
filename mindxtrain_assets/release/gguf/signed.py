"""A generation's GGUF file. No receipt covers it, so it is signed when it is made and checked before each use."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from mindxtrain_assets.core.errors import GateError, InputError, MismatchError
from mindxtrain_assets.core.files import replacing, write_atomic
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.core.text import some
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed, sign, subject_of
from mindxtrain_assets.provenance.signing.keys import signer, trusted_keys
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.gguf.architectures import settings_of
from mindxtrain_assets.release.merging import on_the_cpu

if TYPE_CHECKING:
    from mindxtrain_assets.release.gguf.vocabulary import Vocabulary

_KIND = "gguf"


def gguf_path(candidate: ReleaseCandidate, kind: GgufType) -> Path:
    return candidate.outputs / "serve" / "gguf" / f"model.{kind}.gguf"


def note_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.dsse.json")


def convertible(candidate: ReleaseCandidate) -> "Vocabulary":
    """Raises Unconvertible before any weights are read."""
    from mindxtrain_assets.model.engine.loading import load_config
    from mindxtrain_assets.release.gguf.vocabulary import Vocabulary

    checkpoint, trusted = candidate.checkpoint, candidate.recipe.model.trust_remote_code
    settings_of(config := load_config(candidate.base if is_adapter(checkpoint) else checkpoint, trusted))
    return Vocabulary(ChatEncoder(candidate.base, trusted, checkpoint), config.get_text_config().vocab_size)


def _convert(candidate: ReleaseCandidate, kind: GgufType, path: Path) -> float:
    """Gives how far rounding moved the tensor that it moved most."""
    from mindxtrain_assets.model.engine.loading import load_trained
    from mindxtrain_assets.release.gguf.reading import worst_error
    from mindxtrain_assets.release.gguf.writing import write_gguf

    vocabulary, trusted = convertible(candidate), candidate.recipe.model.trust_remote_code
    model = load_trained(candidate.base, candidate.checkpoint, on_the_cpu(candidate.base), trusted)
    write_gguf(path, candidate.name, model, vocabulary, kind)
    return worst_error(path, model)


def _source(candidate: ReleaseCandidate) -> dict[str, Any]:
    return subject_of("weights", candidate.digest.encode())


def _sign(candidate: ReleaseCandidate, path: Path, facts: dict[str, Any]) -> None:
    write_atomic(note_of(path), sign(_KIND, _source(candidate), facts, signer(candidate.home)))


def exported(candidate: ReleaseCandidate, kind: GgufType, log: Log) -> Path:
    path = gguf_path(candidate, kind)
    with suppress(OSError, BadSignature):
        statement = open_signed(_KIND, note_of(path).read_bytes(), trusted_keys())
        if (statement.subject, statement.predicate["blake3"]) == (_source(candidate), digest_file(path)):
            return path
    log(f"converting {candidate.name} to GGUF")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        with replacing(path) as partial:
            error = _convert(candidate, kind, partial)
        facts = {"blake3": digest_file(path), "type": kind, "rounding": error, "generation": candidate.generation}
        _sign(candidate, path, facts | candidate.facts | {"weight_files": candidate.weight_files, "parity": None})
    return path


def record_parity(candidate: ReleaseCandidate, path: Path, parity: str) -> None:
    """Adds to a file's note how llama.cpp's answer agreed."""
    facts = open_signed(_KIND, note_of(path).read_bytes(), trusted_keys()).predicate
    _sign(candidate, path, facts | {"parity": parity})


def verified(home: Path, path: Path) -> dict[str, Any]:
    """What the signed note beside a GGUF file says of it."""
    if missing := [each for each in (path, note_of(path)) if not each.is_file()]:
        raise InputError(f"There is no {missing[0]}. `mindxtrain export gguf` writes a file and its note.")
    try:
        statement = open_signed(_KIND, note_of(path).read_bytes(), trusted_keys())
    except BadSignature as error:
        raise MismatchError(f"{note_of(path)} {error}") from None
    if statement.predicate["blake3"] != digest_file(path):
        raise MismatchError(f"{path} is not the file that was signed. Export it again.")
    facts = dict(statement.predicate)
    if rows := Registry(home).read().kept.taint_of(facts.pop("weight_files")):
        raise GateError(f"{path} learned the forgotten row {some(sorted(set(rows)))}. Delete it.")
    return {"file": str(path), "signer": statement.key_id} | facts
