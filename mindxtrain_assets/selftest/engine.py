"""Holds each way of running a model against stock Transformers with plain attention, in float32 on the CPU."""

import time
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.adapter import make_trainable
from mindxtrain_assets.model.engine.loading import load_model
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import answer_tokens, make_runner, prompt_of
from mindxtrain_assets.recipe.methods import Adapter
from mindxtrain_assets.selftest.report import CannotRun, expect
from mindxtrain_assets.selftest.workbench import Workbench
from mindxtrain_assets.stages.mei_score.energy import EnergyMeter

PLAIN = Execution(stock_attention="eager")
ROWS, NEW_TOKENS = 12, 12
# On a CPU, rounding stays under a tenth of each limit. Rows that see each other exceed even the last.
GRADIENT_LIMITS = {"float32": 1e-3, "int16": 0.01, "bfloat16": 0.1}
NATS_LIMITS = {"float32": 0.01, "bfloat16": 0.25}


def _trainable(bench: Workbench, execution: Execution, adapter: Adapter | None) -> Any:
    """An adapter starts as zero, which would hide a wrong term."""
    model = make_trainable(load_model(bench.model_dir(), execution), adapter, execution).train()
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.data.copy_(0.05 * torch.randn(parameter.shape, generator=generator))
    return model


def _gradient(model: Any) -> Tensor:
    return torch.cat([each.grad.flatten().float().cpu() for each in model.parameters() if each.requires_grad])


def gradients(bench: Workbench, whole_model: bool, **settings: Any) -> str:
    sequences, adapter = bench.sequences()[:ROWS], None if whole_model else Adapter(r=4, alpha=8)
    stock = _trainable(bench, PLAIN, adapter)
    for sequence in sequences:
        tokens = torch.tensor([sequence.tokens])
        labels = tokens.masked_fill(torch.arange(tokens.shape[1]) < sequence.answer_start, -100)
        (stock(input_ids=tokens, labels=labels).loss * sequence.answer_length / answer_tokens(sequences)).backward()
    execution = Execution(device=bench.device, pack_tokens=160, gradient_checkpointing=whole_model, **settings)
    make_runner(ours := _trainable(bench, execution, adapter), execution).backward(sequences)
    gap = float((_gradient(ours) - _gradient(stock)).norm() / _gradient(stock).norm())
    limit = GRADIENT_LIMITS["int16" if execution.int16_matmul else execution.dtype]
    return expect(gap <= limit, f"{gap:.2g} from plain attention's gradient, of {limit:g} allowed")


@torch.no_grad()
def _nats_lost(stock: Any, sequence: Sequence, answer: list[int]) -> Tensor:
    """For each token of an answer, how much likelier stock Transformers finds its own choice."""
    logits_TV = stock(input_ids=torch.tensor([sequence.prompt + answer[:-1]])).logits[0, -len(answer) :]
    lost_T: Tensor = logits_TV.amax(-1) - logits_TV[range(len(answer)), answer]
    return lost_T


def decoding(bench: Workbench, model_type: str, **settings: Any) -> str:
    execution = bench.execution(bench.recipe({"kind": "lora"}, model_type), **settings)
    sequences, folder = bench.sequences()[:ROWS], bench.model_dir(model_type)
    (runner := make_runner(load_model(folder, execution), execution)).freeze()
    answers, stock = runner.score_and_answer(sequences, [2], NEW_TOKENS).answers, load_model(folder, PLAIN)
    lost_T = torch.cat([_nats_lost(stock, each, answers[prompt_of(each)]) for each in sequences])
    worst, limit = float(lost_T.max()), NATS_LIMITS[execution.dtype]
    return expect(
        worst <= limit, f"{len(lost_T)} tokens, each within {worst:.2g} nats of stock's choice, of {limit:g} allowed"
    )


def energy(bench: Workbench) -> str:
    if not (meter := EnergyMeter(bench.device)).last:
        raise CannotRun("amdsmi or nvidia-ml-py is missing, or the driver hides the counter. MEI will lack energy")
    matrix, end = torch.ones(4096, 4096, device=bench.device), time.monotonic() + 2
    while time.monotonic() < end:
        (matrix @ matrix).sum().item()
    meter.lap()
    return expect(20 <= (watts := (meter.joules or 0) / 2) <= 2000, f"{watts:.0f} W while multiplying")
