"""Hands a model to a running ollama."""

import os
import re
import shutil
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.packing.chat import ChatEncoder
from mindxtrain_assets.release.launched import refused
from mindxtrain_assets.release.merging import merged, merged_path
from mindxtrain_assets.release.parity import check_parity
from mindxtrain_assets.release.subject import Subject
from mindxtrain_assets.resources.http import ServiceError, address_from, send
from mindxtrain_assets.serving.commands import request_limit
from mindxtrain_assets.serving.modelfile import AS_EVALUATED, Modelfile, Value, go_template, has_learned_tools
from mindxtrain_assets.serving.options import Options

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def address() -> str:
    host = os.environ.get("OLLAMA_HOST") or os.environ.get("MINDXTRAIN_OLLAMA_BASE_URL") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" + ":11434" * (not re.search(r":\d+$", host))
    return address_from("OLLAMA_HOST", host.replace("//0.0.0.0", "//127.0.0.1")).removesuffix("/v1")


def run_program(argv: list[str], env: dict[str, str] | None = None) -> str | None:
    """The end of what it said, if it failed."""
    done = subprocess.run(
        argv, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    lines = _TERMINAL_CODES.sub("", (done.stdout + done.stderr).decode(errors="replace")).strip().splitlines()
    return one_line(redact(lines[-1]) if lines else f"exit code {done.returncode}") if done.returncode else None


def program(given: str | None) -> str:
    if not (found := shutil.which(given or "ollama")):
        raise refused("missing", f"{given or 'ollama'} is not installed. Install it, or pass --ollama-bin.")
    return found


def create(given: str | None, tag: str, modelfile: Path) -> None:
    if said := run_program([program(given), "create", tag, "-f", str(modelfile)], {"OLLAMA_HOST": address()}):
        raise InputError(f"`ollama create` failed: {said}\nCheck that `ollama serve` runs at {redact(address())}.")


def modelfile_for(folder: Path, source: str, parameters: dict[str, Value], trusted: bool) -> str:
    encoder = ChatEncoder(folder, trusted)
    stops = tuple(encoder.tokenizer.convert_ids_to_tokens(encoder.stop_tokens))
    return Modelfile(
        from_model=source, parameters=parameters, stop=stops, template=go_template(encoder.tokenizer)
    ).render()


def rehearse(subject: Subject, options: Options, tag: str) -> dict[str, Any]:
    argv = [options.program or "ollama", "create", tag, "-f", str(merged_path(subject).with_name("Modelfile"))]
    return {"model": tag, "url": f"{address()}/v1", "argv": argv, "env": {"OLLAMA_HOST": redact(address())}}


def prepare(subject: Subject, options: Options, tag: str, log: Log) -> None:
    program(options.program)
    if not subject.is_base and has_learned_tools(subject.folder):
        raise refused("refused", f"{subject.name} learned tool calls, which ollama renders otherwise. Use --to local.")
    folder = merged(subject, log)
    parameters = AS_EVALUATED | {"num_ctx": request_limit(folder, subject.recipe)}
    text = modelfile_for(folder, str(folder), parameters, subject.recipe.model.trust_remote_code)
    write_atomic(folder.with_name("Modelfile"), text)


def _copy(source: str, destination: str) -> bool:
    with suppress(ServiceError):
        send("POST", f"{address()}/api/copy", json={"source": source, "destination": destination})
        return True
    return False


def remove(url: str, tag: str) -> bool:
    try:
        send("DELETE", f"{url.removesuffix('/v1')}/api/delete", json={"model": tag})
    except ServiceError as error:
        if error.status != 404:
            raise
        return False
    return True


def launch(subject: Subject, options: Options, tag: str, log: Log) -> dict[str, Any]:
    """If the new model does not answer as the checkpoint does, the tag goes back to what it was."""
    url, spare = f"{address()}/v1", f"mindxtrain-spare-{uuid.uuid4().hex[:8]}"
    had_one = _copy(tag, spare)
    try:
        log(f"creating {tag} in ollama")
        create(options.program, tag, merged_path(subject).with_name("Modelfile"))
        try:
            return {
                "model": tag,
                "url": redact(url),
                "parity": check_parity(subject, url, tag, "", options.ready_timeout),
            }
        except BaseException:
            with suppress(ServiceError):
                _copy(spare, tag) if had_one else remove(url, tag)
            raise
    finally:
        with suppress(ServiceError):
            had_one and remove(url, spare)
