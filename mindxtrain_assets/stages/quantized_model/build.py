"""The `quantized_model` stage: merge, quantize, export, load again and compare the loss."""

import math

import torch

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.data.rows import Side, desirable, draw_prompts, read_side
from mindxtrain_assets.metrics.report import QUANTIZATION
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import fit
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.loading import cast_weights, load_trained
from mindxtrain_assets.model.engine.plan import read_execution
from mindxtrain_assets.model.engine.runner import make_runner, mean_loss
from mindxtrain_assets.model.engine.stock import check_saved_chat
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, CHECKPOINT, DREAM_CORPUS
from mindxtrain_assets.stages.quantized_model.quark_io import export_quantized, load_quantized
from mindxtrain_assets.stages.quantized_model.schemes import scheme_name


def _sample(job: Job, encoder: ChatEncoder, side: Side) -> list[Sequence]:
    rows, most = desirable(read_side(job.input(DREAM_CORPUS), side)), job.recipe.quantize.sample_prompts
    # If none of the drawn prompts fits, any that fit will do.
    drawn = fit(draw_prompts(rows, most), encoder, job.token_limit).sequences
    return drawn or fit(rows, encoder, job.token_limit).sequences[:most]


def run(job: Job) -> Outcome:
    settings, trusted = job.recipe.quantize, job.recipe.model.trust_remote_code
    if not settings.active:
        return Outcome({"scheme": None}, ["Quantization is off in the recipe."])
    execution = read_execution(job.input(AUTOTUNE_PLAN))
    encoder = ChatEncoder(job.model_dir, trusted, job.input(CHECKPOINT), job.date)
    training_rows, held_out = _sample(job, encoder, "train"), _sample(job, encoder, "holdout")
    compared = held_out or training_rows

    model = load_trained(job.model_dir, job.input(CHECKPOINT), execution, trusted)
    attention = model.config._attn_implementation
    before = mean_loss(make_runner(model, execution), compared)
    model.set_attn_implementation(attention)
    model.config.use_cache = True
    model.generation_config.eos_token_id = encoder.stop_tokens
    scheme = scheme_name(settings)
    job.log(f"quantizing to {scheme}")
    share = export_quantized(cast_weights(model, torch.bfloat16), scheme, training_rows, job.output)
    encoder.save(job.output)
    del model
    check_saved_chat(job.output, encoder, trusted)

    after = mean_loss(make_runner(load_quantized(job.output, execution, trusted), execution), compared)
    if not math.isfinite(after):
        raise StageError(f"The {scheme} model's loss is {after}. Choose another quantize.scheme.")
    summary = {
        "scheme": scheme,
        "checkpoint_loss": before,
        "quantized_loss": after,
        "compared_on": "holdout" if held_out else "train",
        "compared_rows": len({sequence.row_id for sequence in compared}),
        "quantized_share": round(share, 4),
        "weight_bytes": sum(path.stat().st_size for path in job.output.glob("*.safetensors")),
    }
    write_json(job.output / QUANTIZATION, {"schema_version": "1"} | summary)
    job.log(f"answer loss {before:.4f} before, {after:.4f} after reloading")
    return Outcome(summary)
