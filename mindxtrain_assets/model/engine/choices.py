"""What the recipe, the model and the machine leave open for the probe to decide."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from mindxtrain_assets.core.machine import Machine, usable_threads
from mindxtrain_assets.model.engine.architectures import FUSED_MODULES, Traits
from mindxtrain_assets.model.engine.plan import AttentionPath, Dtype, Execution, Plan, RocmAttention, RocmGemm, Timing
from mindxtrain_assets.recipe.schema import Recipe


@dataclass(frozen=True)
class Choices:
    start: Execution
    """Safe on any machine, and what an unmeasured plan holds."""
    dtypes: tuple[Dtype, ...]
    attention_paths: tuple[AttentionPath, ...]
    pack_tokens: tuple[int, ...]
    threads: tuple[int, ...]
    rocm_attention: tuple[RocmAttention | None, ...]
    rocm_gemm: tuple[RocmGemm | None, ...]
    notes: tuple[str, ...]
    allows_int16: bool = False


def device_for(recipe: Recipe, machine: Machine) -> str:
    wanted = recipe.hardware.gpus and recipe.train.backend != "trl_cpu"
    forced_off = os.environ.get("MINDXTRAIN_FORCE_CPU") == "1"
    index = recipe.hardware.gpu_index if recipe.hardware.gpus == 1 else 0
    return f"cuda:{index}" if wanted and machine.gpus and not forced_off else "cpu"


def _is_plain_lora(recipe: Recipe) -> bool:
    method = recipe.train.method
    if not (method.can_fuse and (adapter := method.trained_adapter)) or adapter.dropout or recipe.processes > 1:
        return False
    return all(target.rpartition(".")[2] in FUSED_MODULES for target in adapter.target_modules)


def open_choices(recipe: Recipe, machine: Machine, traits: Traits) -> Choices:
    train, notes = recipe.train, []
    device = device_for(recipe, machine)
    on_cpu = device == "cpu"
    if on_cpu and recipe.hardware.gpus:
        notes.append("hardware.gpus: no GPU is in use, so the CPU trains.")

    dtypes: tuple[Dtype, ...] = ("float32", "bfloat16") if on_cpu else ("bfloat16",)
    asked = {"train.precision": train.precision, "model.torch_dtype": recipe.model.torch_dtype}
    if "float32" in asked.values() or train.backend == "trl_cpu":
        dtypes = ("float32",)
    elif "float16" in asked.values():
        dtypes = ("float16",)
    notes += [
        f"{key}: training does not run in {value}; it runs in {' or '.join(dtypes)}."
        for key, value in asked.items()
        if value not in ("float32", "bfloat16", *dtypes)
    ]

    paths: tuple[AttentionPath, ...] = ("tree_segments", "tree_dense")
    if on_cpu and traits.can_fuse and _is_plain_lora(recipe) and "float16" not in dtypes:
        paths = ("tree_fused", "tree_native", *paths) if traits.head_size % 16 == 0 else ("tree_fused", *paths)
    if not on_cpu and dtypes == ("bfloat16",):
        paths = ("tree_segments", "tree_varlen")
    if traits.unsafe_for_trees or not recipe.data.packing:
        paths = ("isolated",)
    if not train.method.imitates:
        notes.append(f"TRL batches the rows of {train.method.kind} itself; the path and pack size serve evaluation.")
    elif paths == ("isolated",):
        why = traits.unsafe_for_trees or "data.packing is off"
        notes.append(f"Rows train one at a time, without prefix trees: {why}.")
    elif recipe.model.attn_implementation == "eager":
        notes.append("model.attn_implementation: no effect, prefix trees have their own attention.")

    checkpointing = train.gradient_checkpointing
    if checkpointing and on_cpu and train.backend.startswith("trl_"):
        checkpointing = False
        notes.append(f"train.gradient_checkpointing: no effect, {train.backend} turns it off on a CPU.")

    most = usable_threads(max(1, machine.cores * train.cpu_throttle.percent // 100))
    is_sharded = recipe.processes > 1 and train.fsdp.enabled
    start = Execution(
        device=device,
        dtype=dtypes[0],
        attention_path=paths[0],
        pack_tokens=1024,
        threads=most,
        gradient_checkpointing=checkpointing,
        stock_attention="eager" if recipe.model.attn_implementation == "eager" else "sdpa",
        processes=recipe.processes,
        sharding=("by_layer" if train.fsdp.auto_wrap else "whole") if is_sharded else "none",
    )
    packs = (1024,) if paths == ("isolated",) else (512, 768, 1024, 2048) if on_cpu else (1024, 4096, 16384)
    threads = tuple(sorted({most, max(1, most // 2)})) if on_cpu else (most,)
    if on_cpu or not machine.rocm_version:
        allows_int16 = "tree_native" in paths and "bfloat16" in dtypes
        return Choices(start, dtypes, paths, packs, threads, (None,), (None,), tuple(notes), allows_int16)
    is_tuned = os.environ.get("PYTORCH_TUNABLEOP_ENABLED", "") not in ("", "0", "false", "False")
    gemms: tuple[RocmGemm, ...] = ("hipblaslt_tuned",) if is_tuned else ("hipblaslt_default", "rocblas_fallback")
    start = start.model_copy(update={"rocm_attention": "triton", "rocm_gemm": gemms[0]})
    return Choices(start, dtypes, paths, packs, threads, ("triton", "ck"), gemms, tuple(notes))


def to_plan(execution: Execution, machine: Machine, notes: Iterable[str], timings: tuple[Timing, ...] = ()) -> Plan:
    """Fills the 1.x keys from the execution."""
    is_node = execution.processes == 8 and execution.device != "cpu"
    libraries = {"attention_backend": execution.rocm_attention, "gemm_heuristic": execution.rocm_gemm}
    plan = Plan(
        gpu_arch=machine.gpu_arch,
        rocm_version=machine.rocm_version,
        rccl_config="8gpu_xgmi" if is_node else "1gpu_noop",
        fsdp_shard_width=8 if is_node and execution.sharding != "none" else 1,
        probe_timings=timings,
        notes=tuple(notes),
        measured=bool(timings),
        execution=execution,
    )
    return plan.model_copy(update={key: name for key, name in libraries.items() if name})


def unmeasured_plan(choices: Choices, machine: Machine, why: str) -> Plan:
    return to_plan(
        choices.start, machine, [f"Not measured: {why}. These are safe settings, not the fastest.", *choices.notes]
    )
