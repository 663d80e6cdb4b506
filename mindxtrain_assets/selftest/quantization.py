"""Quark's export, checked and loaded again as the quantized_model stage does."""

import torch

from mindxtrain_assets.core.errors import InputError, StageError
from mindxtrain_assets.model.engine.loading import cast_weights, load_model
from mindxtrain_assets.model.engine.runner import make_runner, mean_loss
from mindxtrain_assets.selftest.report import CannotRun, expect
from mindxtrain_assets.selftest.workbench import Workbench
from mindxtrain_assets.stages.quantized_model.quark_io import export_quantized, load_quantized
from mindxtrain_assets.stages.quantized_model.schemes import check_quantizable, import_quark

LOSS_LIMITS = {"ptpc_fp8": 0.02, "fp8": 0.02, "mxfp4": 0.1}


def quantization(bench: Workbench, scheme: str, model_type: str) -> str:
    try:
        check_quantizable(model_type)
        import_quark()
    except (InputError, StageError) as error:
        raise CannotRun(str(error)) from None
    execution, base = bench.execution(bench.recipe({"kind": "lora"}, model_type)), bench.model_dir(model_type)
    sequences, folder = bench.sequences()[:8], bench.new_folder()
    before = mean_loss(make_runner(load_model(base, execution), execution), sequences)
    share = export_quantized(cast_weights(load_model(base, execution), torch.bfloat16), scheme, sequences, folder)
    after = mean_loss(make_runner(load_quantized(folder, execution, trusted=False), execution), sequences)
    is_close = 0 < abs(after - before) <= LOSS_LIMITS[scheme] * before
    return expect(is_close, f"{share:.0%} of the weights; loss {before:.4f} → {after:.4f} after reloading")
