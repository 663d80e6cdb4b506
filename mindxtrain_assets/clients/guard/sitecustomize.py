"""Python runs this as it starts, where this folder is on PYTHONPATH. SGLang has no flag for middleware."""

import os
from importlib import import_module

if os.environ.get("MINDXTRAIN_GUARD_UVICORN"):
    import_module("mindxtrain_guard").guard_uvicorn()
