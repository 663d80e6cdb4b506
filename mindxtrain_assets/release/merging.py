"""ollama_push/merged. No receipt covers it, so it is signed when it is made and checked before each use."""

import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from mindxtrain_assets.core.files import replacing, write_atomic
from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.core.machine import usable_cores, usable_threads
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.merged import write_merged
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.provenance.signing.envelope import BadSignature, open_signed, sign, subject_of
from mindxtrain_assets.provenance.signing.keys import signer, trusted_keys
from mindxtrain_assets.release.candidate import ReleaseCandidate

_FLOAT32_UP_TO_BYTES = 4e9


def on_the_cpu(base: Path) -> Execution:
    """Small models stay in float32, in which an adapter's update is not rounded away."""
    is_small = sum(path.stat().st_size for path in base.glob("*.safetensors")) <= _FLOAT32_UP_TO_BYTES
    return Execution(dtype="float32" if is_small else "bfloat16", threads=usable_threads(usable_cores()))


def merged_path(candidate: ReleaseCandidate) -> Path:
    return candidate.outputs / "ollama_push" / "merged"


def merged(candidate: ReleaseCandidate, log: Log) -> Path:
    folder = merged_path(candidate)
    note, source = folder.with_name("merged.dsse.json"), subject_of("weights", candidate.digest.encode())
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(".lock")):
        with suppress(OSError, BadSignature):
            statement = open_signed("merge", note.read_bytes(), trusted_keys())
            if (statement.subject, statement.predicate["files"]) == (source, digest_files(folder)):
                return folder
        log(f"merging {candidate.name}")
        with replacing(folder) as partial:
            trusted = candidate.recipe.model.trust_remote_code
            write_merged(candidate.base, candidate.checkpoint, partial, on_the_cpu(candidate.base), trusted)
            shutil.rmtree(folder, ignore_errors=True)
        write_atomic(note, sign("merge", source, {"files": digest_files(folder)}, signer(candidate.home)))
    return folder
