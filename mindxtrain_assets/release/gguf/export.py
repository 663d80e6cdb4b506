"""`mindxtrain export gguf`: converts a generation, tries the file in llama.cpp, and hands it out with its note."""

import secrets
import tempfile
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core import made
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.gguf.signed import exported, note_of, record_parity, verified
from mindxtrain_assets.release.serving import launched
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.targets.llamacpp import LlamaCpp

_COMMAND = "export gguf"


def _parity(candidate: ReleaseCandidate, kind: GgufType, log: Log) -> str | None:
    """Serves it for a moment, under a key that nobody has. None where there is no llama-server."""
    key = f"--api-key={secrets.token_hex(32)}"
    with tempfile.TemporaryDirectory(prefix="mindxtrain-") as scratch:
        options = Options(to="llamacpp", port=free_port(), gguf_type=kind, server_args=(key,))
        target = LlamaCpp(candidate, options, lambda _: None, scratch=Path(scratch))
        if not target.is_installed():
            log("note: llama-server is not on PATH, so its tokens and answers are checked only once it is served.")
            return None
        log("trying it in llama.cpp")
        try:
            return str(target.launch()["parity"])
        finally:
            launched.end(target.folder)


def checked(candidate: ReleaseCandidate, kind: GgufType, log: Log) -> Path:
    path = exported(candidate, kind, log)
    if not verified(candidate.home, path)["parity"] and (parity := _parity(candidate, kind, log)):
        record_parity(candidate, path, parity)
    return path


def export(candidate: ReleaseCandidate, kind: GgufType, out: Path | None, force: bool, log: Log) -> dict[str, Any]:
    if out is None:
        return verified(candidate.home, checked(candidate, kind, log))
    if any(map(out.resolve().is_relative_to, (candidate.home.resolve() / "runs", candidate.folder))):
        raise InputError(f"--out: {out} lies among the runs, which never change. Name another file.")
    for target in (out, note_of(out)):
        if target.is_dir() or not force:
            made.check_replaceable(target, _COMMAND)
    path = checked(candidate, kind, log)
    made.write_outputs(_COMMAND, {out: path, note_of(out): note_of(path)}, force)
    return verified(candidate.home, out)
