"""Compiles the kernels for this CPU, once, into the user's cache."""

import ctypes
import os
import shlex
import subprocess
from functools import cache
from pathlib import Path

from mindxtrain_assets.core.errors import StageError, first_line
from mindxtrain_assets.core.files import beside, sync
from mindxtrain_assets.core.hashing import digest_bytes, digest_file, digest_json
from mindxtrain_assets.core.home import user_cache

SOURCES = Path(__file__).parent
# No -ffast-math: it would hide NaN and change the whole process's rounding.
FLAGS = ("-std=c++17", "-O3", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fPIC")


def _compiler(target: str, *arguments: str) -> bytes:
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS, *target.split(), *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace"))
    return done.stdout


@cache
def load_kernels(target: str = "-march=native") -> ctypes.CDLL:
    try:
        # The compiler's macros name its version and every instruction set that it will use.
        macros = _compiler(target, "-dM", "-E", "-x", "c++", os.devnull)
        if b"__AVX512F__" in macros:
            target += " -mprefer-vector-width=512"
        sources = [digest_file(path) for path in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")])]
        name = digest_json([FLAGS, digest_bytes(b"".join(sorted(macros.splitlines()))), sources])[:32]
        path = user_cache() / f"kernels-{name}.so"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = beside(path)
            _compiler(target, "-shared", str(SOURCES / "kernels.cpp"), "-o", str(partial))
            sync(partial)
            partial.replace(path)
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise StageError(f"The C++ kernels did not build; they need g++ with OpenMP: {first_line(error)}") from None
