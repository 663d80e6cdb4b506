"""Packs the self-test and the GPU benchmark for a machine that has PyTorch and no network.

The kit holds rows of the dreams, so treat it as you would them.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import AutoTokenizer

from benchmarks.generation import Generation
from benchmarks.trials import Trials

REPOSITORY = Path(__file__).parents[1]
MOST_BYTES = 64 << 20
# Beside these, the machine must have PyTorch, NumPy, SciPy, pandas, PyArrow and what Hugging Face's libraries require.
CARRIED = (
    "accelerate", "amd-quark", "annotated-types", "bitsandbytes", "blake3", "cffi", "cryptography", "datasets", "dill",
    "httpcore2", "httpx2", "huggingface-hub", "mnemonic", "multiprocess", "onnxslim", "peft",
    "pycparser", "pydantic",
    "pydantic-core", "safetensors", "securesystemslib", "tenacity", "tokenizers", "transformers", "trl", "truststore",
    "typing-extensions", "typing-inspection", "zstandard",
)  # fmt: skip
RUN = """\
#!/bin/sh
# usage: run selftest [DEVICE] | run benchmark [--help]
kit=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$kit/code${PYTHONPATH:+:$PYTHONPATH}" HF_HUB_OFFLINE=1
case $1 in
  selftest) shift; exec python3 -m mindxtrain_assets.selftest "$@" ;;
  benchmark) shift; exec python3 -m benchmarks.gpu "$kit/given" "$@" ;;
  *) sed -n 's/^# //p' "$0" >&2; exit 2 ;;
esac
"""


def add_code(code: Path, python: str, gpu_library: str) -> None:
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--link-mode=copy",
        "--target",
        str(code),
    ]
    install += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_28"]
    subprocess.run([*install, "--constraint", str(REPOSITORY / "requirements.txt"), *CARRIED], check=True)
    for library in code.glob("bitsandbytes/*.so"):  # It ships one for each version of CUDA and ROCm.
        if not library.stem.endswith(("_cpu", f"_{gpu_library}")):
            library.unlink()
    for package in ("mindxtrain_assets", "benchmarks"):
        shutil.copytree(REPOSITORY / package, code / package, ignore=shutil.ignore_patterns("__pycache__"))


def add_dreams(given: Path, data: Path, rows: int, work: Path) -> None:
    changes = (f"data.max_samples={rows}", "hardware.gpus=1", "autotune.max_activation_gb=null")
    run = Trials(work).generation("dreams", data, *changes, until="packed_shards")
    shutil.copytree(run, given / "generation", ignore=shutil.ignore_patterns("snapshot", "tables", "lineage"))
    AutoTokenizer.from_pretrained(Generation(run).model_dir).save_pretrained(given / "tokenizer")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make gpu-kit", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="mindX's data/memory folder")
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--python", default="3.12", help="that machine's version")
    parser.add_argument("--gpu-library", default="cuda130", help="as bitsandbytes names it, such as rocm72")
    parser.add_argument("--out", type=Path, default=Path("out/gpu-kit.tar.xz"))
    options = parser.parse_args()
    if not (options.data / "ltm").is_dir():
        parser.error(f"{options.data.absolute()} has no ltm/. Give DATA=, mindX's data/memory folder.")
    with TemporaryDirectory() as work:
        add_dreams((kit := Path(work, "gpu-kit")) / "given", options.data, options.rows, Path(work, "home"))
        add_code(kit / "code", options.python, options.gpu_library)
        (kit / "run").write_text(RUN)
        (kit / "run").chmod(0o755)
        options.out.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(options.out, "w:xz", preset=1) as archive:
            archive.add(kit, kit.name)
    print(f"{options.out}: {(size := options.out.stat().st_size) / (1 << 20):.1f} MiB")
    if size > MOST_BYTES:
        sys.exit(f"That is more than {MOST_BYTES >> 20} MiB. Lower --rows.")


if __name__ == "__main__":
    main()
