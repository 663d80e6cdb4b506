"""A small disk of the test's own, which really runs full."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest


class Disk:
    def __init__(self, path):
        self.path, self.filler = path, path / "filler"

    def fill(self):
        with suppress(OSError), self.filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))

    def free(self):
        self.filler.unlink()


@contextmanager
def small_disk(path):
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield Disk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)
