"""What every trainer here adds to TRL's: silence, a process group, small saves, and a stop at the first NaN."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from transformers import PrinterCallback

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.stages.checkpoint.process_group import local
from mindxtrain_assets.stages.checkpoint.setup import Setup

SAVED = "trained.safetensors"
# The usual 65,536 overflows at first, and a step that overflows is skipped.
FIRST_LOSS_SCALE = 256.0


def trained(model: Any) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


class TrainerMixin:
    """Fits a TRL trainer to a `Setup`. It must come before that trainer among a class's bases."""

    steps: list[list[Sequence]]
    """The sequences of each optimizer step, over all ranks."""
    steps_between_saves = 1
    """Training can resume only after a multiple of this many steps."""
    model: Any
    state: Any
    accelerator: Any
    optimizer: Any

    def __init__(self, setup: Setup, **arguments: Any) -> None:
        self.group, self.is_sharded = setup.group, setup.execution.sharding != "none"
        self._parts: dict[Any, nn.Parameter] = {}
        super().__init__(model=setup.model, processing_class=setup.encoder.tokenizer, **arguments)  # type: ignore[call-arg]
        self.remove_callback(PrinterCallback)  # type: ignore[attr-defined]
        if setup.execution.dtype == "float16":
            self.accelerator.native_amp = True
            self.accelerator.scaler = torch.amp.GradScaler(self.accelerator.device.type, FIRST_LOSS_SCALE)

    def _send_telemetry(self) -> None:
        """TRL reports each trainer to the Hub; nothing leaves this machine."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL writes one with each save."""

    def _prepare_dataset(self, dataset: Any, *_: Any, **__: Any) -> Any:
        """The shards hold the tokens already."""
        return dataset

    def create_optimizer(self, *arguments: Any) -> Any:
        """Gives the optimizer each rank's parts as plain tensors, which bitsandbytes needs and a rank can save."""
        optimizer = super().create_optimizer(*arguments)  # type: ignore[misc]
        for own in optimizer.param_groups if self.is_sharded else ():
            self._parts |= {p: nn.Parameter(local(p)) for p in own["params"] if isinstance(p, DTensor)}
            own["params"] = [self._parts.get(p, p) for p in own["params"]]
        return optimizer

    def _has_mixed_mesh_grads(self, model: Any) -> bool:
        """Makes Trainer clip by the norm over all ranks."""
        return self.is_sharded

    def learn(self, model: Any, inputs: Any, *more: Any) -> Tensor:
        """Adds one batch's gradients, and returns its loss."""
        loss: Tensor = super().training_step(model, inputs, *more)  # type: ignore[misc]
        return loss

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        loss = self.group.mean(self.learn(model, inputs, num_items_in_batch).detach().float().to(self.group.device))
        if not loss.isfinite():
            raise StageError(
                f"The loss is {loss.item()} at step {self.state.global_step + 1}. "
                "Lower train.optimizer.lr, or set train.precision=float32."
            )
        if (self.group.size > 1 or self.is_sharded) and self.accelerator.sync_gradients:
            self._share_gradients()
        return loss

    def _share_gradients(self) -> None:
        """FSDP has averaged those of the sharded weights."""
        whole = []
        for parameter in trained(self.model).values():
            if parameter in self._parts:
                part = self._parts[parameter]
                part.data, part.grad = local(parameter), None if parameter.grad is None else local(parameter.grad)
            else:
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                whole.append(parameter.grad)
        self.group.mean_of_each(whole)

    def save_model(self, output_dir: str, **_: Any) -> None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        save_file({name: local(p).contiguous() for name, p in trained(self.model).items()}, Path(output_dir, SAVED))

    def _load_from_checkpoint(self, folder: str) -> None:
        saved = load_file(Path(folder, SAVED))
        for name, parameter in trained(self.model).items():
            local(parameter).copy_(saved[name])
