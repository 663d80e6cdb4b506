"""What the servers that mindxtrain starts and stops have in common."""

import os
import shutil
import tempfile
import time
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import psutil

from mindxtrain_assets.clients import process
from mindxtrain_assets.clients.guard import SERVE_KEY, guard_environment, require_key
from mindxtrain_assets.clients.http import ServiceError, secret_from, send
from mindxtrain_assets.core.errors import InputError, MindxtrainError, StageError
from mindxtrain_assets.core.files import read_json, write_atomic, write_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.text import is_loopback
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.release.merging import merged, merged_path
from mindxtrain_assets.release.parity import check_parity
from mindxtrain_assets.release.serving.handover import CONTROL
from mindxtrain_assets.release.serving.options import MASK, Options, masked
from mindxtrain_assets.release.serving.target import Facts, ServingTarget, refused, request_limit

PID, LAUNCH, LOG = "server.pid", "launch.json", "server.log"
_CONTROL_PATH = "control.path"


@dataclass(frozen=True)
class Weights:
    """What a server loads."""

    model: Path
    adapter: Path | None
    described_by: Path
    """Has the config.json of `model`, which may be yet to be merged."""
    tokenizer: Path


@dataclass(frozen=True)
class Command:
    argv: list[str]
    model: str
    """The name to ask for."""
    env: dict[str, str]


def has_gpu() -> bool:
    return bool(this_machine().gpus) and os.environ.get("MINDXTRAIN_FORCE_CPU") != "1"


def _mentions(folder: Path, word: str, *names: str) -> bool:
    return any((folder / name).is_file() and word.encode() in (folder / name).read_bytes() for name in names)


class LaunchedTarget(ServingTarget):
    """A server in a process group of its own, behind our guard. A subclass gives its command line."""

    is_launched = True
    own_options: ClassVar[tuple[str, ...]] = ("host", "port", "dtype", "server_args")
    key_variables: ClassVar[tuple[str, ...]] = (SERVE_KEY, "VLLM_API_KEY")
    is_engine: ClassVar[bool] = True
    """Whether it loads quantized weights, and spreads over GPUs."""

    hands_over: ClassVar[bool] = False
    """Whether the server is ours, and so can pass its port to the next."""

    @abstractmethod
    def own_command(self) -> Command: ...

    def is_installed(self) -> bool:
        return bool(shutil.which(self.command.argv[0]))

    def secret_environment(self, key: str) -> dict[str, str]:
        """Is neither shown nor stored."""
        return guard_environment(self.options.host, key)

    def check_served(self, key: str) -> None:
        """Whatever must hold of the running server, beside its answer."""
        return

    @classmethod
    def key_in(cls, options: Options) -> str:
        """The ledger's copy of the options has it masked."""
        keys = ["" if options.key == MASK else options.key, *(os.environ.get(name, "") for name in cls.key_variables)]
        return next(filter(None, map(str.strip, keys)), "")

    @cached_property
    def weights(self) -> Weights:
        candidate, own = self.candidate, self.candidate.weights
        if not is_adapter(own):
            return Weights(own, None, own, own)
        tokenizer = own if (own / "tokenizer_config.json").is_file() else candidate.base
        if self.options.merge:
            return Weights(merged_path(candidate), None, candidate.base, tokenizer)
        return Weights(candidate.base, own, candidate.base, tokenizer)

    @cached_property
    def command(self) -> Command:
        own = self.own_command()
        return replace(own, argv=[*own.argv, *self.options.passed_on])

    @property
    def length(self) -> str:
        return str(request_limit(self.weights.described_by, self.candidate.recipe))

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.options.host, self.options.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.options.port}"

    def engine_flags(self, word_joiner: str = "_", with_tools: tuple[str, ...] = ()) -> list[str]:
        """Those that vLLM and SGLang share. vLLM does not start with a parser whose tokens the model lacks."""
        options, recipe, weights, serve = self.options, self.candidate.recipe, self.weights, self.candidate.recipe.serve
        argv = [
            "--host",
            options.host,
            "--dtype",
            "bfloat16" if options.dtype == "auto" and not has_gpu() else options.dtype,
        ]
        argv += ["--trust-remote-code"] if recipe.model.trust_remote_code else []
        # vLLM refuses any name but the config's, which is `quark` for both FP8 and MXFP4.
        if method := (read_json(weights.described_by / "config.json").get("quantization_config") or {}).get(
            "quant_method"
        ):
            argv += ["--quantization", method]
        if weights.adapter and (template := weights.adapter / "chat_template.jinja").is_file():
            argv += ["--chat-template", str(template)]
        if serve.reasoning_parser != "none" and _mentions(weights.tokenizer, '"<think>"', "tokenizer.json"):
            argv += ["--reasoning-parser", serve.reasoning_parser.replace("_", word_joiner)]
        templates = ("chat_template.jinja", "tokenizer_config.json")
        if serve.tool_call_parser != "none" and _mentions(weights.tokenizer, "tool_call", *templates):
            argv += [*with_tools, "--tool-call-parser", serve.tool_call_parser]
        return argv

    def _obstacle(self) -> MindxtrainError | None:
        candidate, options = self.candidate, self.options
        if any(argument.partition("=")[0] == "--host" for argument in options.server_args):
            return refused("refused", "--server-arg may not set the host. Pass --host.")
        try:
            require_key(options.host, secret_from(SERVE_KEY, self.key_in(options)), SERVE_KEY)
        except InputError as error:
            return refused("refused", str(error))
        if candidate.is_quantized and not (self.is_engine and has_gpu()):
            why = f"quantized weights need vLLM or SGLang on a GPU. Pass -c {candidate.checkpoint}."
            return refused("no_gpu" if self.is_engine else "refused", why)
        if candidate.recipe.serve.tensor_parallel > 1 and self.is_engine and not has_gpu():
            return refused("no_gpu", "serve.tensor_parallel is above 1, and no GPU is visible. Set it to 1.")
        if not self.is_installed():
            why = f"{options.to} is not installed. Install it apart and pass --server-bin, or use --to local."
            return refused("missing", why)
        return None

    def rehearse(self) -> Facts:
        command, obstacle = self.command, self._obstacle()
        facts = {"model": command.model, "url": f"{self.url}/v1", "argv": masked(command.argv), "env": command.env}
        return facts | {"would_fail_here": obstacle and str(obstacle)}

    def prepare(self) -> None:
        self._refuse_a_second()
        if obstacle := self._obstacle():
            raise obstacle
        self.prepare_weights()

    def prepare_weights(self) -> None:
        if self.weights.model == merged_path(self.candidate):
            merged(self.candidate, self.log)

    def _refuse_a_second(self) -> None:
        if group := running(self.folder):
            raise refused("already_running", f"process {group} serves {self.candidate.name}. End it with --stop.")

    def _check_locked(self) -> None:
        """A wrapper that clears the environment would have left the guard without its key."""
        try:
            send("GET", f"{self.url}/v1/models")
        except ServiceError as error:
            if error.status in (401, 403):
                return
        to, host = self.options.to, self.options.host
        raise StageError(f"{to} does not ask for its key, so it may not listen on {host}. Use loopback.")

    def launch(self) -> Facts:
        options, folder, url, command = self.options, self.folder, f"{self.url}/v1", self.command
        self._refuse_a_second()
        if why := process.cannot_listen(options.host, options.port or 0):
            raise refused("refused", f"cannot listen on {options.host}:{options.port}: {why}. Choose another --port.")
        folder.mkdir(parents=True, exist_ok=True)
        key, log, deadline = self.key_in(options), folder / LOG, time.monotonic() + options.ready_timeout
        env = command.env | self.secret_environment(key) | {process.ENDS_WITH: ""}
        if self.hands_over:  # A socket's path must be short, so it cannot lie in the run folder.
            env[CONTROL] = str(Path(tempfile.mkdtemp(prefix="mindxtrain-"), "control"))
            write_atomic(folder / _CONTROL_PATH, env[CONTROL])
        self.log(f"starting {options.to}; its log is {log}")
        server = process.start(command.argv, env, log)
        try:
            write_atomic(folder / PID, f"{server.pid}\n")
            if not process.wait_until_healthy(server, self.url, log, deadline):
                late = f"not ready after {options.ready_timeout:g} s. Raise --ready-timeout.{process.last_lines(log)}"
                raise refused("timeout", late, 4)
            if not is_loopback(options.host):
                self._check_locked()
            self.check_served(key)
            parity = check_parity(self.candidate, url, command.model, key, max(deadline - time.monotonic(), 60))
            facts = {"model": command.model, "url": url, "pid": server.pid, "parity": parity}
            write_json(
                folder / LAUNCH, {"schema_version": "1", "argv": masked(command.argv), "env": command.env} | facts
            )
        except BaseException:
            process.stop(server.pid)
            server.wait()
            _clear(folder)
            raise
        return facts | {"folder": str(folder)}


def control_of(folder: Path) -> str | None:
    """The control socket of the server that runs there, if it has one."""
    with suppress(OSError):
        return path if Path(path := (folder / _CONTROL_PATH).read_text()).is_socket() else None
    return None


def _clear(folder: Path) -> None:
    if control := control_of(folder):
        with suppress(OSError):
            Path(control).unlink()
            Path(control).parent.rmdir()
    for name in (PID, _CONTROL_PATH):
        (folder / name).unlink(missing_ok=True)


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


def is_launch_of(folder: Path, pid: int) -> bool:
    with suppress(OSError, ValueError, KeyError):
        return bool(running(folder) == pid == read_json(folder / LAUNCH)["pid"])
    return False


def end(folder: Path) -> bool:
    """Whether anything was running."""
    if (group := running(folder)) and not process.stop(group):
        raise StageError(f"The process group {group} did not end. End it with `kill -9 -{group}`.")
    _clear(folder)
    return group is not None
