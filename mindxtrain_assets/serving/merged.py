"""A checkpoint as a whole model that other programs can load."""

from pathlib import Path

from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.engine.plan import Execution


def is_adapter(checkpoint: Path) -> bool:
    return (checkpoint / "adapter_config.json").is_file()


def _spell_for_older_readers(folder: Path, template: object) -> None:
    """ollama and llama.cpp look for these where Transformers 4 kept them, and go on with wrong values without."""
    config = read_json(folder / "config.json")
    rope = config.get("rope_parameters") or {}
    if "rope_theta" in rope:
        config["rope_theta"] = rope["rope_theta"]
        if rope.get("rope_type", "default") != "default":
            config["rope_scaling"] = rope
    write_json(folder / "config.json", config | {"torch_dtype": config.get("dtype")})
    write_json(
        folder / "tokenizer_config.json", read_json(folder / "tokenizer_config.json") | {"chat_template": template}
    )


def write_merged(base: Path, checkpoint: Path, folder: Path, execution: Execution, trusted: bool = False) -> Path:
    """With its chat template and stop tokens, and without the base model's habits of sampling."""
    from transformers import GenerationConfig

    from mindxtrain_assets.engine.loading import load_trained
    from mindxtrain_assets.packing.chat import ChatEncoder

    model = load_trained(base, checkpoint, execution.model_copy(update={"device": "cpu"}), trusted)
    encoder = ChatEncoder(checkpoint if (checkpoint / "tokenizer_config.json").exists() else base, trusted)
    model.config.use_cache, model.config.eos_token_id = True, encoder.end_token
    model.generation_config = GenerationConfig(eos_token_id=encoder.stop_tokens, pad_token_id=encoder.end_token)
    model.save_pretrained(folder)
    encoder.save(folder)
    _spell_for_older_readers(folder, encoder.tokenizer.chat_template)
    return folder
