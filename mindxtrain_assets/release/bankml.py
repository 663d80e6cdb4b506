"""Hands a model to bankml, which refuses what it cannot reproduce. The operator runs `bankml serve`."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_atomic
from mindxtrain_assets.core.models import build
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.launched import folder_of, refused
from mindxtrain_assets.release.merging import merged
from mindxtrain_assets.release.ollama import run_program
from mindxtrain_assets.release.parity import check_parity
from mindxtrain_assets.release.subject import Subject
from mindxtrain_assets.resources.http import LOCAL_SERVERS, ServiceError, address_from, send
from mindxtrain_assets.resources.hub import HubResource
from mindxtrain_assets.serving.modelfile import Modelfile, Value
from mindxtrain_assets.serving.options import Options

ADDRESS = "MINDXTRAIN_BANKML_BASE_URL"
_LEAST, _WITH_PENALTIES = (0, 3, 5), (0, 3, 6)
_PARAMETERS = ("temperature", "top_k", "top_p", "min_p", "seed", "num_ctx", "num_predict", "stop")
_PENALTIES = ("repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty")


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
        stops += [text] * (key == "stop")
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


def refuse_early(recipe: Recipe, options: Options) -> None:
    if recipe.quantize.active:
        raise refused(
            "refused", "bankml takes F16 weights, and the recipe quantizes. Pass --set quantize.enabled=false."
        )
    _refuse_other_than_llama(recipe, HubResource().config_at_hand(recipe.model))
    _modelfile(options, ".")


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


def _steps(subject: Subject, options: Options, tag: str) -> tuple[Path, list[list[str]]]:
    """What the Modelfile is made from, and the commands. bankml hashes the folder's name, so that is the tag."""
    folder, program = folder_of(subject.outputs, "bankml"), options.program or "bankml"
    link = folder / "models" / tag
    gguf, fork = folder / f"{tag}.gguf", folder / "FORK.json"
    convert = [
        program,
        "convert",
        str(link),
        "-o",
        str(gguf),
        "--fork",
        str(fork),
        "--source",
        subject.recipe.model.name,
    ]
    create = [program, "create", tag, "-f", str(folder / "Modelfile")]
    return (gguf, [convert, create]) if options.bankml_convert else (link, [create])


def rehearse(subject: Subject, options: Options, tag: str) -> dict[str, Any]:
    source, steps = _steps(subject, options, tag)
    return {
        "model": tag,
        "argv": steps[-1],
        "before": steps[:-1],
        "modelfile": _modelfile(options, str(source)).render(),
    }


def prepare(subject: Subject, options: Options, tag: str, log: Log) -> None:
    _program(options)
    _refuse_other_than_llama(subject.recipe, subject.base)
    folder = folder_of(subject.outputs, "bankml")
    shutil.rmtree(folder / "models", ignore_errors=True)
    (folder / "models").mkdir(parents=True)
    (folder / "models" / tag).symlink_to(merged(subject, log))
    write_atomic(folder / "Modelfile", _modelfile(options, str(_steps(subject, options, tag)[0])).render())


def _is_listed(url: str, tag: str) -> bool:
    with suppress(ServiceError, KeyError, TypeError):
        return any(each["id"] in (tag, f"{tag}:latest") for each in send("GET", f"{url}/models", timeout=5)["data"])
    return False


def launch(subject: Subject, options: Options, tag: str, log: Log) -> dict[str, Any]:
    for argv in _steps(subject, options, tag)[1]:
        if said := run_program(argv):
            why = f"`bankml {argv[1]}` failed: {said}"
            raise refused("refused", why) if "refus" in said.lower() else StageError(why)
    given = os.environ.get(ADDRESS)
    url = address_from(ADDRESS, given or LOCAL_SERVERS["bankml"])
    # A system prompt or a penalty changes the answer on purpose.
    if given and not (options.bankml_system or options.bankml_params) and _is_listed(url, tag):
        return {"model": tag, "url": redact(url), "parity": check_parity(subject, url, tag, "", options.ready_timeout)}
    log("note: its answers were not compared. Serve it with `bankml serve GGUF --fork FORK.json --native --registry`.")
    return {"model": tag, "url": redact(url), "parity": None}
