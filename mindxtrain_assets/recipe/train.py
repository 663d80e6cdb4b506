"""The `train` section."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.secrets import SECRET_NAME, redact
from mindxtrain_assets.recipe.types import Count, PathText, Share, Text

Precision = Literal["bfloat16", "float16", "float32", "fp8_e4m3", "mxfp4"]
Beta = Annotated[float, Field(ge=0, lt=1)]
ATTENTION_MODULES = ("q_proj", "k_proj", "v_proj", "o_proj")

MI300X_ENV = {
    "HSA_NO_SCRATCH_RECLAIM": "1",
    "NVTE_CK_USES_BWD_V3": "1",
    "NVTE_CK_IS_V3_ATOMIC_FP32": "1",
    "PRIMUS_TURBO_ATTN_V3_ATOMIC_FP32": "1",
    "HIP_FORCE_DEV_KERNARG": "1",
    "NCCL_MIN_NCHANNELS": "112",
    "PYTORCH_ROCM_ARCH": "gfx942",
}


class AllWeights(Frozen):
    kind: Literal["full", "cpt"]


class _Adapter(Frozen):
    r: int = Field(16, ge=1, le=512)
    alpha: int = Field(32, ge=1, le=1024)
    dropout: Share = 0.0


class Lora(_Adapter):
    kind: Literal["lora"]
    target_modules: tuple[Text, ...] = Field((*ATTENTION_MODULES, "gate_proj", "up_proj", "down_proj"), min_length=1)


class QLora(_Adapter):
    kind: Literal["qlora"]
    target_modules: tuple[Text, ...] = Field(ATTENTION_MODULES, min_length=1)
    quant_bits: Literal[4, 8] = 4


class Preference(Frozen):
    kind: Literal["dpo", "orpo", "kto"]
    beta: float = Field(0.1, gt=0)


class Grpo(Frozen):
    kind: Literal["grpo"]
    num_generations: int = Field(4, ge=2)
    kl_coef: float = Field(0.04, ge=0)


class Gspo(Frozen):
    kind: Literal["gspo"]
    num_generations: int = Field(4, ge=2)


Method = Annotated[AllWeights | Lora | QLora | Preference | Grpo | Gspo, Field(discriminator="kind")]


class Optimizer(Frozen):
    name: Literal["adamw_torch_fused", "adamw_torch", "adamw_8bit", "lion", "adafactor"] = "adamw_torch_fused"
    lr: float = Field(1e-4, gt=0)
    betas: tuple[Beta, Beta] = (0.9, 0.95)
    weight_decay: float = Field(0.1, ge=0)
    grad_clip: float = Field(1.0, ge=0)


class Schedule(Frozen):
    type: Literal["cosine", "linear", "constant", "wsd"] = "cosine"
    warmup_ratio: Share = 0.03
    epochs: int = Field(3, ge=1, le=100)


class Batch(Frozen):
    per_device: Count = 8
    grad_accum: Count = 4

    @property
    def rows_per_step(self) -> int:
        return self.per_device * self.grad_accum


class FlashAttention(Frozen):
    backend: Literal["ck", "triton", "aiter"] = "ck"


class Fsdp(Frozen):
    enabled: bool = False
    auto_wrap: bool = True


class CpuThrottle(Frozen):
    percent: int = Field(100, ge=1, le=100)
    nice_level: int = Field(0, ge=-20, le=19)
    omp_proc_bind: bool = True


class Train(Frozen):
    backend: Literal["axolotl", "unsloth", "torchtune", "primus", "trl_cpu", "trl_local"] = "axolotl"
    method: Method = Lora(kind="lora")
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    batch: Batch = Batch()
    precision: Precision = "bfloat16"
    gradient_checkpointing: bool = True
    flash_attention: FlashAttention = FlashAttention()
    fsdp: Fsdp = Fsdp()
    cpu_throttle: CpuThrottle = CpuThrottle()
    logging_steps: int = Field(1, ge=1, le=10_000)
    save_seconds: int = Field(120, ge=0)
    env: dict[str, str] = MI300X_ENV
    import_checkpoint: PathText | None = None

    @field_validator("env")
    @classmethod
    def _env_is_plain(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not name or "=" in name or "\0" in name + value:
                raise ValueError(f"{name!r} cannot be set as an environment variable.")
            if SECRET_NAME.search(name) or redact(value) != value:
                raise ValueError(
                    f"{name} looks like a secret, and the recipe is stored in the receipt. "
                    "Remove it here and export it in the environment."
                )
        return env
