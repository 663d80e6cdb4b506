#!/usr/bin/env bash
# Installs uv.lock, with every extra, into .venv. `make install` runs it.
#
# The lock has PyPI's PyTorch, which on Linux brings 3 GB of CUDA libraries. Without an NVIDIA GPU the CPU build of
# the same version takes its place, or the build at TORCH_INDEX.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'

pin() { grep -o "^$1==[^ ]*" requirements.txt; }
uv() { UV_PROJECT_ENVIRONMENT=.venv .venv/bin/uv "$@" --quiet --python .venv/bin/python; }

[[ -x .venv/bin/pip ]] || "$python" -m venv .venv
.venv/bin/pip install -qq --disable-pip-version-check "$(pin uv)"

if [[ -z ${TORCH_INDEX:-} && ($(uname) != Linux || -e /dev/nvidiactl || -e /dev/dxg) ]]; then
  uv sync --frozen --inexact --all-extras
  exit
fi

mapfile -t of_cuda < <(sed -nE 's/^name = "(torch|triton|cuda-.*|nvidia-.*)"$/--no-install-package=\1/p' uv.lock)
uv sync --frozen --inexact --all-extras "${of_cuda[@]}"

# uv does not read pip's settings, in which an offline machine names its folder of wheels.
wheels=$(mktemp -d)
trap 'rm -r "$wheels"' EXIT
index=${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
if [[ -z ${TORCH_INDEX:-} ]] && .venv/bin/pip download --no-index --no-deps --dest "$wheels" "$(pin torch)+cpu" &>/dev/null; then
  uv pip install --no-index --find-links "$wheels" "$(pin torch)"
elif ! uv pip install --reinstall-package torch --default-index "$index" "$(pin torch)"; then
  echo "note: $(pin torch) could not be had from $index." >&2
  [[ -z ${TORCH_INDEX:-} ]] || exit 1
  echo "note: installing PyPI's build, which is larger and also runs on a CPU." >&2
  uv sync --frozen --inexact --all-extras
fi
