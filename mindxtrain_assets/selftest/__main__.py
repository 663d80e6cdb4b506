"""`python -m mindxtrain_assets.selftest [DEVICE]`, for a machine that has only the libraries that training needs."""

import sys
from functools import partial

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.selftest.suite import run_selftest

try:
    report = run_selftest(next(iter(sys.argv[1:]), None), partial(print, file=sys.stderr))
except MindxtrainError as error:
    sys.exit(f"error: {error}")
print(report.model_dump_json(indent=2))
sys.exit(report.exit_code)
