"""autotune_plan.json: how a model is run on one machine. Version 1 is the 1.x file, without `Execution`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from mindxtrain_assets.core.models import Frozen, read_model

Dtype = Literal["float32", "bfloat16", "float16"]
AttentionPath = Literal["tree_native", "tree_fused", "tree_segments", "tree_varlen", "tree_dense", "isolated"]


RocmAttention = Literal["ck", "triton"]
RocmGemm = Literal["hipblaslt_default", "hipblaslt_tuned", "rocblas_fallback"]


class Execution(Frozen):
    device: str = Field("cpu", pattern=r"^(cpu|cuda:\d+)$")
    dtype: Dtype = "float32"
    attention_path: AttentionPath = "tree_segments"
    native_matmul: bool = False
    """Our matmul in place of the BLAS library's, on `tree_native` in float32."""
    int16_matmul: bool = False
    """Ours, with the wide matmuls through 16-bit integers: finer than bfloat16, and coarser than float32."""
    pack_tokens: int = Field(1024, ge=1)
    threads: int = Field(1, ge=1)
    gradient_checkpointing: bool = False
    stock_attention: Literal["sdpa", "eager"] = "sdpa"
    """The kernel of the isolated path."""
    rocm_attention: RocmAttention | None = None
    rocm_gemm: RocmGemm | None = None
    processes: int = Field(1, ge=1)
    """That train together. Every other stage has one."""
    sharding: Literal["none", "by_layer", "whole"] = "none"

    @property
    def attn_implementation(self) -> str | None:
        """The attention to ask Transformers for. Its default is SDPA, which Gemma 2 and gpt-oss lack."""
        return None if self.stock_attention == "sdpa" else self.stock_attention

    @property
    def allows_native_matmul(self) -> bool:
        return (self.attention_path, self.dtype) == ("tree_native", "float32")

    def __str__(self) -> str:
        packs = "" if self.attention_path == "isolated" else f", packs of {self.pack_tokens}"
        libraries = "".join(f", {name}" for name in (self.rocm_attention, self.rocm_gemm) if name)
        if self.allows_native_matmul and (self.int16_matmul or self.native_matmul):
            libraries += ", int16 matmul" if self.int16_matmul else ", native matmul"
        if self.processes > 1:
            libraries += f", {self.processes} processes{'' if self.sharding == 'none' else ', sharded'}"
        return f"{self.device}, {self.dtype}, {self.attention_path}{packs}, {self.threads} threads{libraries}"


class Timing(Frozen):
    label: str
    backend: str
    median_ms: float = Field(ge=0)
    iterations: int = Field(ge=1)


class Plan(Frozen):
    schema_version: Literal["1", "2", "3"] = "3"
    gpu_arch: str = ""
    rocm_version: str = ""
    attention_backend: RocmAttention = "ck"
    gemm_heuristic: RocmGemm = "hipblaslt_default"
    rccl_config: Literal["1gpu_noop", "8gpu_xgmi", "unsupported_2_4_gpu"] = "1gpu_noop"
    fsdp_shard_width: Literal[1, 8] = 1
    suggested_lora_rank: int = Field(16, ge=1, le=512)
    suggested_micro_batch_size: int = Field(4, ge=1)
    probe_timings: tuple[Timing, ...] = ()
    notes: tuple[str, ...] = ()
    measured: bool = False
    execution: Execution | None = None

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)


def read_plan(path: Path) -> Plan:
    return read_model(Plan, path, "autotune plan")


def read_execution(path: Path) -> Execution:
    execution = read_plan(path).execution
    assert execution, "a generation's own plan always has one"
    return execution
