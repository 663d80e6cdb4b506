"""The processes that train together, and FSDP.

Trainer is told of none of this: on a CPU its own FSDP silently replicates. Each rank runs a trainer of its own on its
share of a step, so CPUs and GPUs take the same code.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from transformers.utils.output_capturing import _CAN_RECORD_REGISTRY

from mindxtrain_assets.model.engine.plan import Execution

_TORCHRUN = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
# The other ranks wait while the first writes a whole model. If one dies, torchrun ends them all at once.
PATIENCE = timedelta(hours=3)
BUCKET_BYTES = 1 << 28


def _buckets(tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    bucket, room = list[Tensor](), BUCKET_BYTES
    for tensor in tensors:
        if bucket and tensor.nbytes > room:
            yield bucket
            bucket, room = [], BUCKET_BYTES
        bucket.append(tensor)
        room -= tensor.nbytes
    if bucket:
        yield bucket


@dataclass(frozen=True)
class ProcessGroup:
    """The ranks that train together, as one of them sees it. The default is a process that trains alone."""

    rank: int = 0
    size: int = 1
    device: str = "cpu"

    def mean(self, tensor: Tensor) -> Tensor:
        """Averages it over the ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size
        return tensor

    def mean_of_each(self, tensors: Iterable[Tensor]) -> None:
        """Averages them in place, in few messages: an adapter has hundreds of small tensors."""
        for bucket in _buckets(tensors):
            averaged = self.mean(torch.cat([tensor.flatten() for tensor in bucket]))
            for tensor, part in zip(bucket, averaged.split([tensor.numel() for tensor in bucket]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def any(self, flag: bool) -> bool:
        return bool(self.mean(torch.tensor(float(flag), device=self.device)))

    def wait(self) -> None:
        self.any(False)


def join(on_cpu: bool) -> ProcessGroup:
    """Joins the other ranks. Call it in a process that torchrun started."""
    device = "cpu" if on_cpu else f"cuda:{os.environ['LOCAL_RANK']}"
    if not on_cpu:
        torch.cuda.set_device(device)
    dist.init_process_group("gloo" if on_cpu else "nccl", timeout=PATIENCE)
    for name in _TORCHRUN:
        del os.environ[name]
    return ProcessGroup(dist.get_rank(), dist.get_world_size(), device)


def local(tensor: Tensor) -> Tensor:
    """This rank's part. It shares the tensor's memory."""
    return tensor.to_local().detach() if isinstance(tensor, DTensor) else tensor.detach()


def shard(model: Any, group: ProcessGroup, execution: Execution, widen: bool = False) -> None:
    """Shards the decoder layers, and puts the rest on every rank.

    Losses read the head's weight without calling it, and not every row has an image, so the rest cannot be gathered on
    a call. Packed weights stay whole too. `widen` turns the weights into float32 on the way.
    """
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    trunk = model.get_decoder()
    layers = next(module for module in trunk.children() if isinstance(module, nn.ModuleList))
    split = {p for p in layers.parameters() if p.is_floating_point()}
    options: dict[str, Any] = {
        "mesh": init_device_mesh(group.device.partition(":")[0], (group.size,)),
        "mp_policy": MixedPrecisionPolicy(getattr(torch, execution.dtype), torch.float32, cast_forward_inputs=False),
        "ignored_params": set(model.parameters()) - split,
        "reshard_after_forward": True,
    }
    for layer in layers:
        for parameter in layer.parameters() if widen else ():
            parameter.data = parameter.data.to(group.device).float()
        if execution.sharding == "by_layer":
            fully_shard(layer, **options)
    fully_shard(trunk, **options)
    # Transformers finds what it can record, such as routers' logits, by a class's name, which sharding has changed.
    _CAN_RECORD_REGISTRY[trunk] = trunk._can_record_outputs
    for parameter in options["ignored_params"]:
        parameter.data = parameter.data.to(group.device, torch.float32 if widen else None)
    for module in model.modules():
        module._buffers.update({name: buffer.to(group.device) for name, buffer in module.named_buffers(recurse=False)})


@contextmanager
def gathered(model: Any) -> Iterator[None]:
    """Keeps the layers whole after their first use, so that ranks may then generate answers of any length."""
    units = [module for module in model.modules() if isinstance(module, FSDPModule)]
    for unit in units:
        unit.set_reshard_after_forward(False, recurse=False)
    try:
        yield
    finally:
        for unit in units:
            unit.set_reshard_after_forward(True, recurse=False)
            unit.reshard()


def whole_weights(model: Any, group: ProcessGroup, names: set[str], dtype: torch.dtype) -> dict[str, Tensor]:
    """The named weights, on the first rank's CPU. Every rank must call it."""
    weights = {}
    for name, tensor in model.state_dict().items():
        if name in names:
            tensor = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            if group.rank == 0:
                weights[name] = tensor.to("cpu", dtype if tensor.is_floating_point() else None)
    return weights
