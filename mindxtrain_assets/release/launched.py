"""Servers that mindxtrain starts and stops: local, vLLM and SGLang."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.guard import SERVE_KEY, guard_environment, require_key
from mindxtrain_assets.clients.http import ServiceError, secret_from, send
from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError
from mindxtrain_assets.core.files import read_json, write_atomic, write_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.text import is_loopback
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.merging import merged, merged_path
from mindxtrain_assets.release.parity import check_parity
from mindxtrain_assets.release.serving.commands import Command, Load, command_for
from mindxtrain_assets.release.serving.options import Options, masked

PID, LAUNCH, LOG = "server.pid", "launch.json", "server.log"


def refused(status: str, why: str, exit_code: int = 2) -> MindxtrainError:
    return MindxtrainError(f"{status}: {why}", exit_code)


def has_gpu() -> bool:
    return bool(this_machine().gpus) and os.environ.get("MINDXTRAIN_FORCE_CPU") != "1"


def folder_of(outputs: Path, target: str) -> Path:
    return outputs / "serve" / target


def url_of(options: Options) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{options.port}"


def running(folder: Path) -> int | None:
    """Its process group. A number that the system has since given to another process does not count."""
    with suppress(OSError, ValueError, psutil.Error):
        group = int((folder / PID).read_text())
        began = min((each.create_time() for each in process.members(group)), default=None)
        # The file is written just after the server starts.
        if group > 1 and began is not None:
            leader = psutil.pid_exists(group) and psutil.Process(group).create_time()
            return group if not leader or leader <= (folder / PID).stat().st_mtime + 2 else None
    return None


def _load(candidate: ReleaseCandidate, options: Options) -> Load:
    weights = candidate.weights
    has_tokenizer = (weights / "tokenizer_config.json").is_file()
    if not is_adapter(weights) and not (candidate.is_base and options.to == "local"):
        return Load(weights, None, weights, weights)
    tokenizer = weights if has_tokenizer else candidate.base
    if options.merge or options.to == "local":
        return Load(merged_path(candidate), None, candidate.base, tokenizer)
    return Load(candidate.base, weights, candidate.base, tokenizer)


def _obstacle(candidate: ReleaseCandidate, options: Options, command: Command) -> MindxtrainError | None:
    if any(argument.partition("=")[0] == "--host" for argument in options.server_args):
        return refused("refused", "--server-arg may not set the host. Pass --host.")
    try:
        require_key(options.host, secret_from(SERVE_KEY, options.key), SERVE_KEY)
    except InputError as error:
        return refused("refused", str(error))
    if candidate.is_quantized and (options.to == "local" or not has_gpu()):
        status = "refused" if options.to == "local" else "no_gpu"
        return refused(status, f"quantized weights need vLLM or SGLang on a GPU. Pass -c {candidate.checkpoint}.")
    if candidate.recipe.serve.tensor_parallel > 1 and options.to != "local" and not has_gpu():
        return refused("no_gpu", "serve.tensor_parallel is above 1, and no GPU is visible. Set it to 1.")
    finds = [command.argv[0], "-c", "import importlib.util, sys; sys.exit(not importlib.util.find_spec('sglang'))"]
    if not shutil.which(command.argv[0]) or (
        options.to == "sglang" and subprocess.run(finds, capture_output=True, check=False).returncode
    ):
        return refused(
            "missing", f"{options.to} is not installed. Install it apart and pass --server-bin, or use --to local."
        )
    return None


def _command(candidate: ReleaseCandidate, options: Options, tag: str) -> Command:
    return command_for(_load(candidate, options), candidate.recipe, options, tag, has_gpu())


def rehearse(candidate: ReleaseCandidate, options: Options, tag: str) -> dict[str, Any]:
    command = _command(candidate, options, tag)
    obstacle = _obstacle(candidate, options, command)
    facts = {"model": command.model, "url": f"{url_of(options)}/v1", "argv": masked(command.argv), "env": command.env}
    return facts | {"would_fail_here": obstacle and str(obstacle)}


def prepare(candidate: ReleaseCandidate, options: Options, tag: str, log: Log) -> None:
    """All that can be done, or can fail, while an earlier server still answers."""
    if obstacle := _obstacle(candidate, options, _command(candidate, options, tag)):
        raise obstacle
    if _load(candidate, options).model == merged_path(candidate):
        merged(candidate, log)


def _check_free(folder: Path, options: Options) -> None:
    if group := running(folder):
        raise refused("already_running", f"process {group} serves from {folder}. End it with --stop.")
    try:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        socket.create_server((options.host, options.port or 0), family=family).close()
    except OSError as error:
        raise refused(
            "refused", f"cannot listen on {options.host}:{options.port}: {error.strerror}. Choose another --port."
        ) from None


def _check_locked(url: str, options: Options) -> None:
    """A wrapper that clears the environment would have left the guard without its key."""
    try:
        send("GET", f"{url}/v1/models")
    except ServiceError as error:
        if error.status in (401, 403):
            return
    raise StageError(f"{options.to} does not ask for its key, so it may not listen on {options.host}. Use loopback.")


def launch(candidate: ReleaseCandidate, options: Options, tag: str, log: Log) -> dict[str, Any]:
    """Leaves a server that answers as the checkpoint does, or none."""
    folder, url, command = folder_of(candidate.outputs, options.to), url_of(options), _command(candidate, options, tag)
    _check_free(folder, options)
    shutil.rmtree(models := folder / "models", ignore_errors=True)
    models.mkdir(parents=True)
    if options.to == "local":
        (models / tag).symlink_to(_load(candidate, options).model)
    key = options.key
    env = command.env | guard_environment(options.host, key) | {process.ENDS_WITH: ""}
    env |= {"VLLM_API_KEY": key} if key and options.to == "vllm" else {}
    log(f"starting {options.to}; its log is {folder / LOG}")
    deadline = time.monotonic() + options.ready_timeout
    server = process.start(command.argv, env, folder / LOG, models if options.to == "local" else None)
    try:
        write_atomic(folder / PID, f"{server.pid}\n")
        if not process.wait_until_healthy(server, url, folder / LOG, deadline):
            late = (
                f"not ready after {options.ready_timeout:g} s. Raise --ready-timeout.{process.last_lines(folder / LOG)}"
            )
            raise refused("timeout", late, 4)
        if not is_loopback(options.host):
            _check_locked(url, options)
        parity = check_parity(candidate, f"{url}/v1", command.model, key, max(deadline - time.monotonic(), 60))
        facts = {"model": command.model, "url": f"{url}/v1", "pid": server.pid, "parity": parity}
        write_json(folder / LAUNCH, {"schema_version": "1", "argv": masked(command.argv), "env": command.env} | facts)
    except BaseException:
        process.stop(server.pid)
        server.wait()
        (folder / PID).unlink(missing_ok=True)
        raise
    return facts | {"folder": str(folder)}


def is_launch_of(folder: Path, pid: int) -> bool:
    with suppress(OSError, ValueError, KeyError):
        return bool(running(folder) == pid == read_json(folder / LAUNCH)["pid"])
    return False


def end(folder: Path) -> bool:
    """Whether anything was running."""
    if (group := running(folder)) and not process.stop(group):
        raise StageError(f"The process group {group} did not end. End it with `kill -9 -{group}`.")
    (folder / PID).unlink(missing_ok=True)
    return group is not None
