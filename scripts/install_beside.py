"""Installs into a new environment that borrows this Python's PyTorch and sees nothing else of it.

usage: python install_beside.py FOLDER requirements.txt PACKAGE

An image's PyTorch is built for its GPUs, and pip could not replace it. Its other packages, such as vLLM's Transformers,
must not be mixed with ours.
"""

import re
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

GPU_LIBRARIES = ("torch", "triton", "amdsmi", "nvidia-ml-py")


def name_in(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def borrowed(pinned: set[str]) -> list[metadata.Distribution]:
    """The GPU's libraries and what they require, but for what we pin ourselves."""
    installed = {name_in(each.name): each for each in reversed(list(metadata.distributions()))}
    found: dict[str, metadata.Distribution] = {}
    waiting = list(GPU_LIBRARIES)
    while waiting:
        if (name := waiting.pop()) in installed and name not in found and name not in pinned:
            found[name] = installed[name]
            waiting += map(name_in, installed[name].requires or ())
    return list(found.values())


def main(folder: Path, requirements: Path, package: str) -> None:
    pins = [line for line in requirements.read_text().splitlines() if name_in(line) not in GPU_LIBRARIES]
    venv.create(folder, with_pip=True, symlinks=True)
    own = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for distribution in borrowed({*map(name_in, pins), "pip", "setuptools"}):
        for top in {file.parts[0] for file in distribution.files or ()} - {"..", "__pycache__"}:
            if not (own / top).exists():
                (own / top).symlink_to(str(distribution.locate_file(top)))
    (constraints := folder / "constraints.txt").write_text("\n".join([*pins, f"torch=={metadata.version('torch')}"]))
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--no-cache-dir", "--constraint", constraints]
    subprocess.run([*pip, package], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]), sys.argv[3])
