"""Models: pinned on the Hugging Face Hub, or taken from a folder."""

from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients.http import ServiceError
from mindxtrain_assets.clients.hub import ask_hub
from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory, digest_file
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import some
from mindxtrain_assets.model.encoding.images import VISION_MODELS
from mindxtrain_assets.pipeline.pins import (
    MODEL_FILES,
    changed_files,
    locate_local,
    names_in,
    not_the_pinned_one,
    pin_of,
)
from mindxtrain_assets.pipeline.places import remember
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.recipe.schema import Model

_IMAGE_FILES = "*preprocessor_config.json"
_EMBEDDER_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")


def wanted_files(model: Model) -> list[str]:
    return [*MODEL_FILES, _IMAGE_FILES, *(["*.py"] if model.trust_remote_code else [])]


def _snapshot(key: str, name: str, revision: str | None, wanted: list[str], unwanted: list[str]) -> Path:
    """The commit is the one that serves the files, as in Transformers. A mirror's index may name another."""
    from huggingface_hub import hf_hub_download, snapshot_download

    commit = revision
    with suppress(ServiceError):  # The whole download then says what is wrong.
        config = ask_hub(partial(hf_hub_download, name, "config.json", revision=revision), may_be_offline=True)
        commit = Path(str(config)).parent.name
    download = partial(snapshot_download, name, revision=commit, allow_patterns=wanted, ignore_patterns=unwanted)
    try:
        return Path(str(ask_hub(download, may_be_offline=True)))
    except ServiceError as error:
        raise InputError(
            f"{key}: {name}{f' at {revision}' if revision else ''} is neither a folder nor a model that the Hub "
            f"serves. {error}\nCheck the name, its revision and the network. "
            "A private or gated model needs HF_TOKEN."
        ) from None


def _download(model: Model, revision: str | None) -> Path:
    return _snapshot("model.name", model.name, revision, wanted_files(model), ["*/*"])


def _config(model: Model, folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(config := read_json(folder / "config.json"), dict) and "model_type" in config:
            return config
    raise InputError(
        f"model.name: {model.name} has no config.json with a model_type. Name a Transformers model, not an adapter."
    )


def _missing_shards(folder: Path) -> list[str]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").is_file():
        return []
    try:
        return sorted({name for name in read_json(index)["weight_map"].values() if not (folder / name).is_file()})
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return [index.name] if any(folder.glob("*-of-*.safetensors")) else []


def _context_tokens(config: dict) -> int | None:
    text = config.get("text_config") or config
    return next((text[key] for key in ("max_position_embeddings", "n_positions") if text.get(key)), None)


class Hub:
    """Downloads into the usual Hugging Face cache, and asks the Hub nothing about a pinned model that is there."""

    def folder(self, model: Model, revision: str | None) -> Path:
        if (local := Path(model.name).expanduser()).is_dir():
            return local.absolute()
        return _download(model, revision)

    def pin(self, model: Model, earlier: BaseModelPin | None = None) -> BaseModelPin:
        """A generation keeps the commit that it first resolved, even when the branch moves on.

        A folder is named by its whole path, which the adapter repeats, so that both are found from anywhere.
        """
        is_here = Path(model.name).expanduser().is_dir()
        folder = self.locate(model, earlier) if earlier and not is_here else self.folder(model, model.revision)
        is_local = is_here or bool(earlier and earlier.revision is None)
        config = _config(model, folder)
        used = [each for each in wanted_files(model) if each != _IMAGE_FILES or config["model_type"] in VISION_MODELS]
        if not any(name.endswith(".safetensors") for name in names_in(folder, used)):
            raise InputError(f"model.name: {model.name} has no *.safetensors weights. Convert it, or name another.")
        if missing := _missing_shards(folder):
            raise InputError(f"model.name: {model.name} lacks {some(missing)}. Finish its download, or copy it again.")
        files = {name: digest_file(folder / name) for name in names_in(folder, used)}
        name = str(folder.resolve()) if is_local else model.name
        pin = BaseModelPin(
            name=earlier.name if earlier and earlier.files == files else name,
            revision=None if is_local else folder.name,
            model_type=config["model_type"],
            context_tokens=_context_tokens(config),
            files=files,
        )
        if is_local:
            remember(home(), pin.digest, folder)
        return pin

    def locate(self, model: Model, pin: BaseModelPin) -> Path:
        """The folder of a pinned model, once its files are known to be the pinned ones."""
        if pin.revision is None:
            return locate_local(model, pin)
        folder = self.config_at_hand(model.model_copy(update={"revision": pin.revision}))
        if not (folder and all((folder / name).is_file() for name in pin.files)):
            folder = _download(model, pin.revision)
        if changed := changed_files(folder, pin):
            raise not_the_pinned_one(folder, changed)
        return folder

    def tokenizer_of(self, model: Model) -> tuple[Path, int | None]:
        """A folder with its tokenizer, and its context length. No weights are downloaded."""
        if not (folder := Path(model.name).expanduser()).is_dir():
            folder = _snapshot("model.name", model.name, model.revision, wanted_files(model), ["*/*", "*.safetensors"])
        return folder, _context_tokens(_config(model, folder))

    def config_at_hand(self, model: Model) -> Path | None:
        """A folder with its config.json, if there is one without the network."""
        from huggingface_hub import try_to_load_from_cache

        if (local := Path(model.name).expanduser()).is_dir():
            return local
        with suppress(ValueError):
            if isinstance(found := try_to_load_from_cache(model.name, "config.json", revision=model.revision), str):
                return Path(found).parent
        return None

    def weight_bytes(self, model: Model) -> tuple[int, bool]:
        """Their size, and whether they are here already. Otherwise the Hub must grant access to them."""
        from huggingface_hub import HfApi

        folder, is_local = self.config_at_hand(model), Path(model.name).expanduser().is_dir()
        if folder and (files := list(folder.glob("*.safetensors"))) and (is_local or not _missing_shards(folder)):
            return sum(path.stat().st_size for path in files), True
        if is_local:
            raise InputError(f"model.name: {model.name} has no *.safetensors weights. Convert it, or name another.")
        _snapshot("model.name", model.name, model.revision, ["config.json"], [])
        try:
            listed = HfApi().model_info(model.name, revision=model.revision, files_metadata=True).siblings or ()
        except Exception as error:  # As in _snapshot.
            raise InputError(f"model.name: cannot list {model.name}: {redact(first_line(error))}") from None
        return sum(file.size or 0 for file in listed if fnmatch(file.rfilename, "*.safetensors")), False

    def embedder(self, name: str) -> tuple[Path, str]:
        """The folder of a Sentence Transformers model, and its digest."""
        if not (folder := Path(name).expanduser()).is_dir():
            folder = _snapshot(
                "data.dedupe.semdedup.model", name, None, list(_EMBEDDER_FILES), ["onnx/*", "openvino/*"]
            )
        return folder.absolute(), digest_directory(folder)

    def folder_for_adapter(self, model: Model, adapter: Path) -> Path:
        """The pinned base, for an adapter of ours. For another, the recipe's, at its revision or the adapter's."""
        if pin := pin_of(adapter):
            return self.locate(model, pin)
        try:
            config = read_json(adapter / "adapter_config.json")
            trained_on = config.get("revision") if config.get("base_model_name_or_path") == model.name else None
        except (ValueError, AttributeError):
            raise InputError(f"{adapter / 'adapter_config.json'} is not a PEFT configuration.") from None
        return self.folder(model, model.revision or trained_on)
