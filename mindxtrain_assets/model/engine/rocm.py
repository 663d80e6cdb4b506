"""ROCm's precompiled attention and GEMM libraries, under their 1.x names."""

import torch

from mindxtrain_assets.model.engine.plan import Execution

_ATTENTION = {"ck": "ck", "triton": "aotriton"}
_GEMM = {"hipblaslt_default": "hipblaslt", "hipblaslt_tuned": "hipblaslt", "rocblas_fallback": "hipblas"}


def has_ck_attention() -> bool:
    return bool(getattr(torch.backends.cuda, "is_ck_sdpa_available", bool)())


def select_libraries(execution: Execution) -> None:
    if execution.device == "cpu":
        return
    # TunableOp may apply results that were tuned beforehand. It may not tune while we run.
    torch.cuda.tunable.tuning_enable(False)
    if execution.rocm_attention:
        torch.backends.cuda.preferred_rocm_fa_library(_ATTENTION[execution.rocm_attention])
    if execution.rocm_gemm:
        torch.backends.cuda.preferred_blas_library(_GEMM[execution.rocm_gemm])
