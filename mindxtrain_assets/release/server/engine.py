"""Loads a checkpoint for the fastest decoder that is right for it on this machine."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.machine import usable_cores, usable_threads
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.engine.architectures import Traits, traits_of
from mindxtrain_assets.model.engine.choices import Choices
from mindxtrain_assets.model.engine.decoding.decoder import Decoder
from mindxtrain_assets.model.engine.loading import load_config, load_trained
from mindxtrain_assets.model.engine.plan import AttentionPath, Dtype, Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.model.engine.trees import TreeRunner
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.release.server.scheduler import Scheduler
from mindxtrain_assets.release.server.stock import StockDecoder
from mindxtrain_assets.stages.autotune_plan.usable import usable

CACHE_BYTES = {"cpu": 400_000_000, "cuda": 8_000_000_000}
STEP_TOKENS = {"cpu": 512, "cuda": 4096}


@dataclass(frozen=True)
class Settings:
    base: Path
    checkpoint: Path
    max_model_len: int
    device: str = "cpu"
    dtype: Dtype | None = None
    """None is float32 with int16 matmuls on a CPU, and bfloat16 on a GPU."""
    threads: int | None = None
    cache_tokens: int | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Engine:
    encoder: ChatEncoder
    config: Any
    scheduler: Scheduler
    limit: int
    """The most tokens of a prompt and its answer."""


def _execution(settings: Settings, traits: Traits) -> Execution:
    on_cpu = settings.device == "cpu"
    dtype = settings.dtype or ("float32" if on_cpu else "bfloat16")
    start = Execution(device=settings.device, dtype=dtype, threads=settings.threads or usable_threads(usable_cores()))
    paths: tuple[AttentionPath, ...] = ("isolated",) if traits.unsafe_for_trees else ("tree_segments",)
    if on_cpu and traits.can_fuse and dtype != "float16":
        paths = ("tree_native", "tree_fused") if traits.head_size % 16 == 0 else ("tree_fused",)
    left = usable(Choices(start, (dtype,), paths, (), (), (), (), (), allows_int16=not settings.dtype), traits)
    for note in left.notes:
        logging.warning(note)
    return start.model_copy(update={"attention_path": left.attention_paths[0], "int16_matmul": left.allows_int16})


def load_engine(settings: Settings) -> Engine:
    """An adapter is merged in memory."""
    base, checkpoint, trusted = settings.base, settings.checkpoint, settings.trust_remote_code
    encoder = ChatEncoder(base, trusted, checkpoint)
    execution = _execution(settings, traits_of(load_config(base if is_adapter(checkpoint) else checkpoint, trusted)))
    model = load_trained(base, checkpoint, execution, trusted)
    logging.info("running on %s", execution)
    if isinstance(runner := make_runner(model, execution), TreeRunner):
        runner.freeze(releases_weights=True)
        kind = model.device.type
        capacity = max(
            settings.max_model_len, settings.cache_tokens or CACHE_BYTES[kind] // runner.cache_bytes_per_token()
        )
        decoder = Decoder(runner, capacity, STEP_TOKENS[kind])
        scheduler = Scheduler(lambda _: decoder)
    else:
        scheduler = Scheduler(lambda grew: StockDecoder(model, encoder.image_encoder, grew))
    return Engine(encoder, model.config, scheduler, settings.max_model_len)
