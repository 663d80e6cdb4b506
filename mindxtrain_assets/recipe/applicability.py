"""No key is silently ignored: it takes effect, the run says why it does not, or the run is refused."""

from collections.abc import Iterator

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.schema import Recipe, differing_keys, is_under
from mindxtrain_assets.recipe.sources import SOURCES

DEFAULTS = Recipe.model_validate(
    {"meta": {"project": "-", "run_name": "x"}, "model": {"name": "-"}, "data": {"hf_id": "-"}}
).flat() | {"data.hf_id": ""}
_SERVING = tuple(key for key in DEFAULTS if is_under(key, "serve") and key != "serve.backend")
_SOURCE_KEYS = {key for source in SOURCES.values() for key in (*source.located_by, *source.options)}
_PUBLISHING = ("publish.hf", "publish.lighthouse")


def _idle_sections(recipe: Recipe) -> dict[tuple[str, ...], str]:
    data, quantize, method = recipe.data, recipe.quantize, recipe.train.method
    unused = _SOURCE_KEYS - {data.location_key, *data.declaration.options}
    idle = {
        tuple(f"data.{key}" for key in unused): f"the source is {data.source}",
        ("hardware.name", "hardware.gfx_arch"): "the hardware is detected",
        ("autotune.plan_path",): "the plan is stored with the generation; autotune.use_plan names one to obey",
        ("train.flash_attention",): "attention runs on PyTorch's own kernels",
        ("serve.backend",): "`serve --to` and serve.on_promotion choose the server",
        ("publish.agenticplace.chain_map_url", "publish.billing"): "mindxtrain has no client for that service",
        ("publish.mindx",): "mindX keeps no registry of models; serve.register_as_fallback tells it of one",
        ("receipt",): "the receipt is always the whole manifest.json of the generation",
    }
    for applies, keys, reason in (
        (bool(recipe.eval.harness.tasks), ("data.eval_overlap",), "eval.harness.tasks is empty"),
        (recipe.processes > 1, ("train.fsdp.enabled",), "one process trains"),
        (recipe.processes > 1 and recipe.train.fsdp.enabled, ("train.fsdp.auto_wrap",), "nothing is sharded"),
        (not recipe.hardware.gpus, ("train.fsdp.cpu_processes",), "hardware.gpus is not 0"),
        (recipe.hardware.gpus == 1, ("hardware.gpu_index",), "hardware.gpus is not 1"),
        (recipe.train.cpu_throttle.percent < 100, ("train.cpu_throttle.omp_proc_bind",), "every core is used"),
        (
            bool(recipe.eval.harness.tasks) or recipe.mei.profile == "standard",
            ("eval.engine",),
            "it has nothing to run",
        ),
        (data.holdout.newest_cycle, ("data.holdout.newest_prompts",), "data.holdout.newest_cycle is false"),
        (recipe.takes_kl_to_base, ("train.kl_to_base",), "it is for lora and qlora in one process"),
        (method.imitates, ("train.schedule.recent_share",), f"TRL orders the rows of {method.kind} itself"),
        (method.takes == "answers", ("data.noise",), f"{method.kind} does not learn answers one by one"),
        (data.eval_split is None, ("data.holdout.share",), "data.eval_split replaces it"),
        (recipe.train.optimizer.name != "adafactor", ("train.optimizer.betas",), "adafactor has no betas"),
        (
            quantize.active,
            ("quantize.ptpc", "quantize.weight_only", "quantize.sample_prompts"),
            "quantization is off",
        ),
        (not quantize.active or quantize.scheme == "quark_fp8", ("quantize.ptpc",), "it is for FP8"),
        (
            not quantize.active or quantize.scheme == "quark_mxfp4",
            ("quantize.weight_only",),
            "it is for MXFP4",
        ),
        (bool(recipe.eval.harness.tasks), ("eval.harness",), "eval.harness.tasks is empty"),
        (
            recipe.eval.regression.baseline == recipe.model.name,
            ("eval.regression.baseline",),
            "only the champion and the base model are compared with",
        ),
        (
            recipe.incremental.start == "champion",
            ("incremental.replay_ratio", "incremental.max_replay_rows", "incremental.lr_scale"),
            "training starts from the base",
        ),
        (bool(recipe.serve.on_promotion), _SERVING, "only `mindxtrain serve` and serve.on_promotion serve"),
        (bool(recipe.publish.bankon.subname), ("publish.bankon",), "publish.bankon.subname is empty"),
        (recipe.publish.enabled, ("publish.on_promotion",), "publish.enabled is false"),
        (recipe.publish.on_promotion, _PUBLISHING, "only `mindxtrain publish` and publish.on_promotion publish"),
        (bool(recipe.gate.boardroom), ("gate.dojo",), "there is no gate.boardroom to dispute"),
        (recipe.mei.profile == "local", ("mei.context_tiers",), "the standard profile has fixed tiers"),
        (recipe.mei.profile == "standard", ("mei.quality_raw",), "local quality comes from the hold-out"),
    ):
        if not applies:
            idle[keys] = reason
    return idle


def idle_keys(recipe: Recipe) -> list[str]:
    """A line for the keys that were changed from their default and cannot take effect.

    Keys that depend on the machine or the model are explained by the autotune plan.
    """
    flat = recipe.flat()
    changed = [key for key in differing_keys(flat, DEFAULTS) if key in flat]
    notes = [
        f"{', '.join(keys)}: no effect, {reason}."
        for sections, reason in _idle_sections(recipe).items()
        if (keys := [key for key in changed if is_under(key, *sections)])
    ]
    if not recipe.train.backend.startswith("trl_"):
        notes.append(f"train.backend: {recipe.train.backend} is not launched; mindxtrain's TRL engine trains.")
    if recipe.model.name.startswith("amd/Instella") and not recipe.model.revision:
        notes.append(
            f"model.name: {recipe.model.name} is not expected to work. Its own code was written for Transformers 4, "
            "and vLLM does not know it. A run tries that code before it reads any data."
        )
    return notes


def _obstacles(recipe: Recipe) -> Iterator[str]:
    train, together = recipe.train, recipe.processes > 1
    if recipe.quantize.active and recipe.quantize.scheme == "gptq_rocm":
        yield "quantize.scheme: this release cannot run gptq_rocm. Use quark_fp8, quark_mxfp4 or none."
    if recipe.hardware.gpus == 8 and train.backend == "trl_cpu":
        yield "hardware.gpus: train.backend trl_cpu uses no GPU. Use trl_local, or hardware.gpus=0."
    if together and train.fsdp.enabled and train.optimizer.name == "adafactor":
        yield "train.optimizer.name: adafactor needs whole matrices, which sharding splits. Use adamw_8bit."
    if together and "float16" in (train.precision, recipe.model.torch_dtype):
        yield "train.precision: float16 trains in one process only. Use bfloat16."
    yield from train.method.obstacles(train.batch.per_device, train.batch.rows_per_step)


def refuse_unsupported(recipe: Recipe) -> None:
    """Values that the schema allows one by one, and that cannot be carried out on any machine."""
    if obstacles := list(_obstacles(recipe)):
        raise InputError("\n".join(obstacles))
