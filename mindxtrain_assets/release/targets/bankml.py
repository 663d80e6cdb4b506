"""Hands a model to bankml, which refuses what it cannot reproduce. The operator runs `bankml serve`."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from jinja2 import TemplateError

from mindxtrain_assets.clients.http import LOCAL_SERVERS, ServiceError, address_from, send
from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_atomic, write_json
from mindxtrain_assets.core.models import build
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.merging import merged
from mindxtrain_assets.release.parity import check_parity
from mindxtrain_assets.release.serving.modelfile import Modelfile, Value
from mindxtrain_assets.release.serving.options import Options
from mindxtrain_assets.release.serving.target import Facts, ServingTarget, refused

ADDRESS = "MINDXTRAIN_BANKML_BASE_URL"
_LEAST, _WITH_PENALTIES = (0, 3, 5), (0, 3, 6)
_PARAMETERS = ("temperature", "top_k", "top_p", "min_p", "seed", "num_ctx", "num_predict", "stop")
_PENALTIES = ("repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty")

# bankml runs no Jinja. It knows a template by the start of its SHA-256: Qwen3's, SmolLM2-Instruct's and this one's.
_KNOWN_TEMPLATES = ("30a75d10e60b57e2", "872be49dbb638044", "9fe579a2c222698c")
PLAIN_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _value(text: str) -> Value:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _modelfile(options: Options, source: str) -> Modelfile:
    parameters: dict[str, Value] = {}
    stops = list(options.bankml_stops)
    for pair in options.bankml_params:
        key, equals, text = pair.partition("=")
        if not equals or key not in _PARAMETERS + _PENALTIES:
            known = ", ".join(_PARAMETERS + _PENALTIES)
            raise refused("refused", f"--bankml-param {key}: write KEY=VALUE, with one of {known}.")
        stops += [text] if key == "stop" else []
        parameters |= {} if key == "stop" else {key: _value(text)}
    spec = {"from_model": source, "parameters": parameters, "stop": stops, "system": options.bankml_system}
    return build(Modelfile, spec, "refused: --bankml-param", 2)


def _refuse_other_than_llama(recipe: Recipe, folder: Path | None) -> None:
    """Without its config here, the name has to tell."""
    path = folder and folder / "config.json"
    kind = read_json(path).get("model_type") if path and path.is_file() else None
    named = re.search(r"qwen|mistral|gemma|phi|instella|glm|deepseek|gpt", recipe.model.name.lower())
    if kind not in (None, "llama") or (kind is None and named and "llama" not in recipe.model.name.lower()):
        raise refused("refused", f"bankml takes Llama weights only, and {recipe.model.name} is not one. Use ollama.")


def _program(options: Options) -> str:
    if not (found := shutil.which(options.program or "bankml")):
        raise refused("bankml_missing", "bankml is not installed. Install it, or pass --bankml-bin.")
    said = subprocess.run([found, "version"], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    numbers = re.search(r"(\d+)\.(\d+)\.(\d+)", said.stdout + said.stderr)
    version = tuple(map(int, numbers.groups())) if numbers else ()
    if version < _LEAST:
        raise refused("bankml_too_old", "bankml 0.3.5 or later is needed. Upgrade it.")
    if version < _WITH_PENALTIES and (keys := _modelfile(options, ".").parameters.keys() & set(_PENALTIES)):
        raise refused("refused", f"--bankml-param {min(keys)} needs bankml 0.3.6. Upgrade it, or leave that out.")
    return found


def _registry() -> Path:
    """Where bankml looks for pins."""
    return Path(os.environ.get("BANKML_FORKS") or Path.home() / ".local/share/bankml/forks").absolute()


def _name(tag: str) -> str:
    """The tag as bankml keeps it."""
    name = tag.removesuffix(":latest").lower()
    if not re.fullmatch(r"[a-z0-9_][a-z0-9._-]{0,127}", name) or name.endswith(".gguf"):
        raise refused("refused", f"bankml takes no model named {tag}. Give a --tag of letters, digits, '.', '_', '-'.")
    return name


def _template(candidate: ReleaseCandidate) -> str:
    """The model's chat template, in a spelling that bankml knows."""
    tokenizer = ChatEncoder(candidate.base, candidate.recipe.model.trust_remote_code, candidate.checkpoint).tokenizer
    if hashlib.sha256(str(tokenizer.chat_template).encode()).hexdigest().startswith(_KNOWN_TEMPLATES):
        return str(tokenizer.chat_template)
    turns = [{"role": role, "content": f" {role}\n"} for role in ("system", "user", "assistant", "user")]

    def rendered(template: str | None) -> list[str]:
        options = {"chat_template": template, "add_generation_prompt": True, "tokenize": False}
        return [tokenizer.apply_chat_template(some, **options) for some in (turns, turns[1:])]

    with suppress(TemplateError):
        if rendered(None) == rendered(PLAIN_CHATML):
            return PLAIN_CHATML
    raise refused("refused", f"bankml cannot render the chat template of {candidate.name}. Use --to ollama or local.")


def _digest_from(argv: list[str], pattern: str) -> str | None:
    """Runs bankml, and gives the SHA-256 that it prints."""
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    said = (done.stdout + done.stderr).strip()
    if done.returncode:
        last = one_line(redact(said.splitlines()[-1]), 400) if said else f"exit code {done.returncode}"
        why = f"`bankml {argv[1]}` failed: {last}"
        raise refused("refused", why) if "refus" in last.lower() else StageError(why)
    return found[1] if (found := re.search(pattern, said, re.M)) else None


def _is_listed(url: str, tag: str) -> bool:
    with suppress(ServiceError, KeyError, TypeError):
        return any(each["id"] in (tag, f"{tag}:latest") for each in send("GET", f"{url}/models", timeout=5)["data"])
    return False


class Bankml(ServingTarget):
    own_options = ("bankml_system", "bankml_params", "bankml_stops", "bankml_convert")
    program_option = "bankml_bin"
    can_be_stopped = False

    @classmethod
    def check_recipe(cls, recipe: Recipe, options: Options) -> None:
        if recipe.quantize.active:
            why = "bankml takes F16 weights, and the recipe quantizes. Pass --set quantize.enabled=false."
            raise refused("refused", why)
        _refuse_other_than_llama(recipe, Hub().config_at_hand(recipe.model))
        _modelfile(options, ".")

    @property
    def source(self) -> Path:
        """The folder to convert, whose name bankml hashes."""
        return self.folder / "models" / _name(self.tag)

    @property
    def gguf(self) -> Path:
        """bankml pins a file name once, so it has the weights' digest, and a tag can pass to the next generation."""
        return self.folder / f"{_name(self.tag)}-{self.candidate.digest[:12]}-F16.gguf"

    @property
    def pin(self) -> Path:
        return _registry() / f"{self.gguf.name}.FORK.json"

    def _commands(self) -> tuple[list[str], list[str]]:
        program, base = self.options.program or "bankml", self.candidate.recipe.model.name
        convert = ["convert", self.source, "-o", self.gguf, "--fork", self.pin, "--source", base]
        create = ["create", _name(self.tag), "-f", self.folder / "Modelfile", "--registry", _registry()]
        return [program, *map(str, convert)], [program, *map(str, create)]

    def rehearse(self) -> Facts:
        (convert, create), modelfile = self._commands(), _modelfile(self.options, str(self.gguf)).render()
        return {"model": _name(self.tag), "argv": create, "before": [convert], "modelfile": modelfile}

    def prepare(self) -> None:
        candidate, source = self.candidate, self.source
        _program(self.options)
        _refuse_other_than_llama(candidate.recipe, candidate.base)
        template, whole = _template(candidate), merged(candidate, self.log)
        shutil.rmtree(source.parent, ignore_errors=True)
        write_atomic(source / "chat_template.jinja", template)
        settings = read_json(whole / "tokenizer_config.json")
        write_json(source / "tokenizer_config.json", settings | {"chat_template": template})
        for path in whole.iterdir():
            if not (source / path.name).exists():
                (source / path.name).symlink_to(path)
        write_atomic(self.folder / "Modelfile", _modelfile(self.options, str(self.gguf)).render())

    def launch(self) -> Facts:
        options, gguf, pin, name, given = self.options, self.gguf, self.pin, _name(self.tag), os.environ.get(ADDRESS)
        url, (convert, create) = address_from(ADDRESS, given or LOCAL_SERVERS["bankml"]), self._commands()
        pin.parent.mkdir(parents=True, exist_ok=True)
        gguf.unlink(missing_ok=True)
        facts = {"model": name, "url": redact(url), "gguf": str(gguf), "pin": str(pin), "parity": None}
        facts["model_sha256"] = _digest_from(convert, r"^([0-9a-f]{64})  ")
        facts["bankml_digest"] = _digest_from(create, r"digest sha256:([0-9a-f]{64})")
        # A system prompt or a penalty changes the answer on purpose.
        if given and not (options.bankml_system or options.bankml_params) and _is_listed(url, name):
            return facts | {"parity": check_parity(self.candidate, url, name, "", options.ready_timeout)}
        command = shlex.join(["bankml", "serve", str(gguf), "--fork", str(pin), "--native", "--registry"])
        self.log(f"note: its answers were not compared. Serve it with: {command}")
        return facts


TARGET = Bankml
