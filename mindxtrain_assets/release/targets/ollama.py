"""Hands a model to a running ollama."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.http import ServiceError, address_from, send
from mindxtrain_assets.core import made
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, write_atomic
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.gguf import Unconvertible
from mindxtrain_assets.release.gguf.signed import exported
from mindxtrain_assets.release.merging import merged, merged_path
from mindxtrain_assets.release.parity import check_parity, check_tokens
from mindxtrain_assets.release.serving.modelfile import AS_EVALUATED, Modelfile, go_template, has_learned_tools
from mindxtrain_assets.release.serving.target import Facts, ServingTarget, refused, request_limit

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NAME_PART = r"\w[\w.-]{0,79}"


def address() -> str:
    host = os.environ.get("OLLAMA_HOST") or os.environ.get("MINDXTRAIN_OLLAMA_BASE_URL") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return address_from("OLLAMA_HOST", host.replace("//0.0.0.0", "//127.0.0.1")).removesuffix("/v1")


def _run(argv: list[str], env: dict[str, str] | None = None) -> str | None:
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


def _full_name(tag: str) -> str:
    return (tag if ":" in tag else f"{tag}:latest").lower()


def digest_of(url: str, tag: str) -> str | None:
    """None where ollama has no such model."""
    models = send("GET", f"{url.removesuffix('/v1')}/api/tags")["models"] or ()
    return next((model["digest"] for model in models if model["name"].lower() == _full_name(tag)), None)


def _is_ours(tag: str, digest: str, served: dict[str, Any] | None) -> bool:
    """`served` is what the ledger says of the tag. An entry without a digest is taken at its word."""
    is_as_served = served is not None and served.get("digest", digest) == digest
    return is_as_served or digest in made.digests_made(f"ollama {_full_name(tag)}")


def _served_as(home: Path, tag: str) -> Entry | None:
    tags = (entry for entry in Registry(home).read().served.values() if entry.details["options"]["to"] == "ollama")
    return next((entry for entry in tags if _full_name(entry.details["model"]) == _full_name(tag)), None)


def _refuse_bad_tag(tag: str) -> None:
    if not re.fullmatch(rf"{_NAME_PART}(:{_NAME_PART})?", tag, re.ASCII):
        raise refused(
            "refused",
            f"ollama takes no model named {tag}. Use at most 80 letters, digits, '_', '-' and '.' in the tag.",
        )


def _upload(data: bytes) -> str:
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    send("POST", f"{address()}/api/blobs/{digest}", content=data)
    return digest


def _refuse_unimportable(candidate: ReleaseCandidate) -> None:
    """Each release of ollama imports other architectures, so it is asked, with a model that has no weights."""
    config = read_json((candidate.base if is_adapter(candidate.checkpoint) else candidate.checkpoint) / "config.json")
    if not (kinds := config.get("architectures")):
        return
    try:
        files = {
            "config.json": _upload(json.dumps({"architectures": kinds}).encode()),
            "model.safetensors": _upload(b""),
        }
        send("POST", f"{address()}/api/create", json={"model": "mindxtrain-probe", "files": files, "stream": False})
    except ServiceError as error:  # It always fails: at the architecture, or else at the missing tokenizer.
        if "unsupported architecture" in str(error):
            raise refused("refused", f"this ollama cannot import {kinds[0]} weights. Use --to local or vllm.") from None


def _refuse_the_users_own(home: Path, tag: str) -> None:
    try:
        digest = digest_of(address(), tag)
    except ServiceError as error:
        raise InputError(f"{error}\nRun `mindxtrain ollama start`, or check {redact(address())}.") from None
    if digest and not _is_ours(tag, digest, getattr(_served_as(home, tag), "details", None)):
        raise refused(
            "refused",
            f"ollama has a model {tag} that mindxtrain did not make. Choose another tag, or `ollama rm {tag}` first.",
        )


def _create(given: str | None, tag: str, modelfile: Path) -> str | None:
    """Returns the new model's digest."""
    if said := _run([program(given), "create", tag, "-f", str(modelfile)], {"OLLAMA_HOST": address()}):
        raise InputError(f"`ollama create` failed: {said}\nCheck that `ollama serve` runs at {redact(address())}.")
    if digest := digest_of(address(), tag):
        made.remember(f"ollama {_full_name(tag)}", digest)
    return digest


def derive(home: Path, given: str | None, tag: str, modelfile: Path, source: str) -> None:
    """Creates a tag from a user's Modelfile. One that is built on a model of ours is removed once that is tainted."""
    program(given)
    _refuse_bad_tag(tag)
    _refuse_the_users_own(home, tag)
    origin, earlier = _served_as(home, source), _served_as(home, tag)
    own = {"model": tag, "place": f"ollama tag {tag}", "digest": _create(given, tag, modelfile), "is_derived": True}
    if earlier:
        Ledger(home).append("stop", generation=earlier.generation, details={"place": earlier.details["place"]})
    if origin:
        Ledger(home).append("serve", generation=origin.generation, details=origin.details | own)


def modelfile_for(folder: Path, source: str, recipe: Recipe, checkpoint: Path | None = None) -> str:
    """For the model in `folder`, or a `checkpoint` of it, to answer as it did in evaluation."""
    encoder = ChatEncoder(folder, recipe.model.trust_remote_code, checkpoint)
    parameters = AS_EVALUATED | {"num_ctx": request_limit(folder, recipe)}
    stops = tuple(encoder.tokenizer.convert_ids_to_tokens(encoder.stop_tokens))
    return Modelfile(
        from_model=source, parameters=parameters, stop=stops, template=go_template(encoder.tokenizer)
    ).render()


def _copy(source: str, destination: str) -> bool:
    with suppress(ServiceError):
        send("POST", f"{address()}/api/copy", json={"source": source, "destination": destination})
        return True
    return False


def _delete(url: str, tag: str) -> None:
    try:
        send("DELETE", f"{url.removesuffix('/v1')}/api/delete", json={"model": tag})
    except ServiceError as error:
        if error.status != 404:
            raise


class Ollama(ServingTarget):
    own_options = ("gguf_type",)
    program_option = "ollama_bin"
    mindx_provider = "ollama"

    @property
    def modelfile(self) -> Path:
        return merged_path(self.candidate).with_name("Modelfile")

    @classmethod
    def remove(cls, served: Facts) -> None:
        """The user may have given the tag to a model of their own since."""
        url = address() if served["url"] == redact(f"{address()}/v1") else served["url"]
        if (digest := digest_of(url, served["model"])) and _is_ours(served["model"], digest, served):
            _delete(url, served["model"])

    def rehearse(self) -> Facts:
        _refuse_bad_tag(self.tag)
        argv = [self.options.program or "ollama", "create", self.tag, "-f", str(self.modelfile)]
        return {"model": self.tag, "url": f"{address()}/v1", "argv": argv, "env": {"OLLAMA_HOST": redact(address())}}

    def prepare(self) -> None:
        candidate = self.candidate
        _refuse_bad_tag(self.tag)
        if not candidate.is_base and has_learned_tools(candidate.folder):
            why = f"{candidate.name} learned tool calls, which ollama renders otherwise. Use --to local."
            raise refused("refused", why)
        program(self.options.program)
        _refuse_the_users_own(candidate.home, self.tag)
        try:
            source = exported(candidate, self.options.gguf_type, self.log)
        except Unconvertible:  # ollama converts some other architectures itself.
            _refuse_unimportable(candidate)
            source = merged(candidate, self.log)
        write_atomic(self.modelfile, modelfile_for(candidate.base, str(source), candidate.recipe, candidate.checkpoint))

    def _count_tokens(self, messages: list[dict[str, Any]]) -> int:
        """ollama does not show the tokens themselves."""
        body = {"model": self.tag, "messages": messages, "stream": False, "options": {"num_predict": 1}}
        return int(
            send("POST", f"{address()}/api/chat", "", self.options.ready_timeout, json=body)["prompt_eval_count"]
        )

    def launch(self) -> Facts:
        """If the new model does not answer as the checkpoint does, the tag goes back to what it was."""
        tag, url, spare = self.tag, f"{address()}/v1", f"mindxtrain-spare-{uuid.uuid4().hex[:8]}"
        had_one = _copy(tag, spare)
        try:
            self.log(f"creating {tag} in ollama")
            digest = _create(self.options.program, tag, self.modelfile)
            try:
                check_tokens(self.candidate, self._count_tokens)
                parity = check_parity(self.candidate, url, tag, "", self.options.ready_timeout)
            except BaseException:
                with suppress(ServiceError):
                    _copy(spare, tag) if had_one else _delete(url, tag)
                raise
        finally:
            if had_one:
                with suppress(ServiceError):
                    _delete(url, spare)
        return {"model": tag, "url": redact(url), "digest": digest, "parity": parity}


TARGET = Ollama
