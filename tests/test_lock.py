import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import REPOSITORY

LOCK = (REPOSITORY / "uv.lock").read_text()


def test_the_lock_names_only_pypi_and_pip_gets_the_same_versions():
    assert set(re.findall(r"\w+://[^/]*", LOCK)) == {"https://pypi.org", "https://files.pythonhosted.org"}
    packages = [each for each in tomllib.loads(LOCK)["package"] if each["source"] != {"editable": "."}]
    assert all(each["source"] == {"registry": "https://pypi.org/simple"} for each in packages)
    locked = {f"{each['name']}=={each['version']}" for each in packages}
    pinned = set((REPOSITORY / "requirements.txt").read_text().splitlines()[1:])
    assert pinned == {pin for pin in locked if not pin.startswith(("setuptools=", "triton=", "cuda-", "nvidia-"))}


def test_the_lock_follows_pyproject():
    uv = pytest.importorskip("uv").find_uv_bin()
    subprocess.run([uv, "lock", "--check", "--offline", "--python", sys.executable], cwd=REPOSITORY, check=True)
