"""The `train` section."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from mindxtrain_assets.core.secrets import SECRET_NAME, redact
from mindxtrain_assets.recipe.methods import AnyMethod, Lora
from mindxtrain_assets.recipe.types import OPTIONAL, Count, PathText, Section, Share

Precision = Literal["bfloat16", "float16", "float32", "fp8_e4m3", "mxfp4"]
Tracker = Literal["tensorboard", "mlflow", "wandb"]
Beta = Annotated[float, Field(ge=0, lt=1)]
_IN_TRANSFORMERS = {"lion": "lion_32bit", "constant": "constant_with_warmup", "wsd": "warmup_stable_decay"}

MI300X_ENV = {
    "HSA_NO_SCRATCH_RECLAIM": "1",
    "NVTE_CK_USES_BWD_V3": "1",
    "NVTE_CK_IS_V3_ATOMIC_FP32": "1",
    "PRIMUS_TURBO_ATTN_V3_ATOMIC_FP32": "1",
    "HIP_FORCE_DEV_KERNARG": "1",
    "NCCL_MIN_NCHANNELS": "112",
    "PYTORCH_ROCM_ARCH": "gfx942",
}


def _as_list(value: Any) -> Any:
    """Transformers takes one name too, and `none`."""
    return [] if value in (None, "none") else [value] if isinstance(value, str) else value


class Optimizer(Section):
    name: Literal["adamw_torch_fused", "adamw_torch", "adamw_8bit", "lion", "adafactor"] = "adamw_torch_fused"
    """`adamw_8bit` and `lion` need the `bnb` extra. `adafactor` cannot be sharded."""
    lr: float = Field(1e-4, gt=0)
    """The peak learning rate."""
    betas: tuple[Beta, Beta] = (0.9, 0.95)
    """Of AdamW and Lion."""
    weight_decay: float = Field(0.1, ge=0)
    """Not applied to norms and biases."""
    grad_clip: float = Field(1.0, ge=0)
    """The largest gradient norm; 0 turns clipping off."""


class Schedule(Section):
    type: Literal["cosine", "linear", "constant", "wsd"] = "cosine"
    """`wsd` decays over the last tenth of the steps."""
    warmup_ratio: Share = 0.03
    """Warm-up steps are rounded down."""
    epochs: int = Field(3, ge=1, le=100)
    """Passes over the rows."""
    recent_share: Annotated[float, OPTIONAL] = Field(0, ge=0, le=10)
    """Ends with up to 5 more passes over each agent's newest dream, adding at most this share to the training."""


class Batch(Section):
    per_device: Count = 8
    """Times `grad_accum` and the number of processes, the rows in a step. Supervised methods run as many at once as the
    plan says; the others run this many."""
    grad_accum: Count = 4
    """See `per_device`."""

    @property
    def rows_per_step(self) -> int:
        return self.per_device * self.grad_accum


class FlashAttention(Section):
    backend: Literal["ck", "triton", "aiter"] = "ck"
    """No effect: the probe chooses among PyTorch's own kernels."""


class Fsdp(Section):
    enabled: bool = False
    """With several processes, shards the decoder layers. Otherwise each process holds the whole model."""
    auto_wrap: bool = True
    """Gathers one layer at a time. False gathers all at once, which takes more memory."""
    cpu_processes: int = Field(1, ge=1, le=64)
    """Processes that train together on a CPU, to rehearse sharding."""


class CpuThrottle(Section):
    percent: int = Field(100, ge=1, le=100)
    """The most threads, as a share of the cores."""
    nice_level: int = Field(0, ge=-20, le=19)
    """The process's niceness from training on."""
    omp_proc_bind: bool = True
    """Under 100 percent, training also stays on that share of the cores. Linux only."""


class Train(Section):
    backend: Literal["axolotl", "unsloth", "torchtune", "primus", "trl_cpu", "trl_local"] = "axolotl"
    """Every backend runs on mindxtrain's TRL engine, as log and manifest say. `trl_cpu` means CPU and float32."""
    method: AnyMethod = Lora(kind="lora")
    """See [Methods](methods.md). Its `kind` is required once it is given, and decides its other keys."""
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    batch: Batch = Batch()
    kl_to_base: Annotated[float, OPTIONAL] = Field(0, ge=0)
    """For lora and qlora in one process: the weight of a penalty that [keeps general
    knowledge](retraining.md#forgetting)."""
    precision: Precision = "bfloat16"
    """`float32` and `float16` are obeyed. With any other value a GPU computes in bfloat16, and a CPU in the fastest of
    bfloat16, float32 and float32 with int16 matmuls. Trained weights are updated in float32."""
    gradient_checkpointing: bool = True
    """Less memory, more time. Off on a CPU with the `trl_*` backends, as in 1.x."""
    flash_attention: FlashAttention = FlashAttention()
    fsdp: Fsdp = Fsdp()
    cpu_throttle: CpuThrottle = CpuThrottle()
    logging_steps: int = Field(1, ge=1, le=10_000)
    """Steps for each progress line and point of the loss curve."""
    report_to: Annotated[tuple[Tracker, ...], BeforeValidator(_as_list), OPTIONAL] = ()
    """[Where else](cli.md#following-a-training) each step's figures go."""
    save_seconds: int = Field(120, ge=0)
    """The least time between the saves that an interrupted training resumes from. It grows so that saving takes at most
    5% of the time. 0 saves after every step."""
    env: dict[str, str] = MI300X_ENV
    """Set while the model's stages run. Secrets are refused, because the recipe is stored."""
    import_checkpoint: PathText | None = None
    """A folder to take as the checkpoint, in place of training."""

    def transformers_options(self, lr_scale: float = 1.0) -> dict[str, Any]:
        """The optimizer and schedule under the names of `TrainingArguments`."""
        optimizer = self.optimizer
        return {
            "optim": _IN_TRANSFORMERS.get(optimizer.name, optimizer.name),
            "learning_rate": optimizer.lr * lr_scale,
            "adam_beta1": optimizer.betas[0],
            "adam_beta2": optimizer.betas[1],
            "weight_decay": optimizer.weight_decay,
            "max_grad_norm": optimizer.grad_clip,
            "lr_scheduler_type": _IN_TRANSFORMERS.get(self.schedule.type, self.schedule.type),
        }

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
