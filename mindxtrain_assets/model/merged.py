"""A checkpoint as a whole model that other programs can load."""

from pathlib import Path

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.model.engine.plan import Execution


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
    """Saves the merged model with its chat template and stop tokens, and without the base's sampling settings."""
    from transformers import GenerationConfig

    from mindxtrain_assets.model.encoding.chat import ChatEncoder
    from mindxtrain_assets.model.engine.loading import load_model, load_trained
    from mindxtrain_assets.model.engine.stock import check_saved_chat, logits_differ, probe_logits

    on_cpu, encoder = execution.model_copy(update={"device": "cpu"}), ChatEncoder(base, trusted, checkpoint)
    model = load_trained(base, checkpoint, on_cpu, trusted)
    expected = probe_logits(model)
    model.config.use_cache, model.config.eos_token_id = True, encoder.end_token
    model.generation_config = GenerationConfig(eos_token_id=encoder.stop_tokens, pad_token_id=encoder.end_token)
    model.save_pretrained(folder)
    encoder.save(folder)
    _spell_for_older_readers(folder, encoder.tokenizer.chat_template)
    del model
    check_saved_chat(folder, encoder, trusted)
    if logits_differ(load_model(folder, on_cpu, trusted), expected):
        raise StageError(
            f"Transformers reads the export of {checkpoint} as another model. Serve the checkpoint itself."
        )
    return folder
