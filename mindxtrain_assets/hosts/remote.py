"""`droplet sync`: copies the working folder to a machine, and probes its GPU."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line, some
from mindxtrain_assets.hosts.settings import CONTAINER, IMAGE, need_programs, setting
from mindxtrain_assets.hosts.withheld import Withheld
from mindxtrain_assets.lineage.job import Log

WORKSPACE = "/workspace/mindxtrain"
_ANYWHERE = (".git", ".venv", "__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", "node_modules")
_AT_THE_TOP = ("out", "dist", "build", "plan.json", ".bootstrap-done")


def container_from(given: str = "") -> str:
    """With its registry, since podman assumes none."""
    image = setting("DROPLET_CONTAINER", IMAGE, "a container image", CONTAINER, given)
    return image if re.match(r"(localhost|[^/]*[.:][^/]*)/", image) else f"docker.io/{image}"


def bench_command(folder: str, container: str, extras: str = "") -> str:
    package = f".[{setting('--extras', r'[a-z0-9_,-]+', 'names with commas between', given=extras)}]" if extras else "."
    inside = f"pip install {shlex.quote(package)} && mindxtrain bench --gpu 0 --out plan.json --set hardware.gpus=1"
    devices = ["--device", "/dev/kfd", "--device", "/dev/dri", "--group-add", "video", "--ipc", "host"]
    return shlex.join(
        ["podman", "run", "--rm", *devices, "-v", f"{folder}:/src", "-w", "/src", container, "sh", "-c", inside]
    )


def _private(withheld: Withheld) -> Iterator[tuple[str, str]]:
    for parent, folders, files in os.walk(withheld.folder):
        here = Path(parent).relative_to(withheld.folder)
        skipped = (*_ANYWHERE, *(() if here.parts else _AT_THE_TOP))
        whole = {name: withheld.by_name(f"{(here / name).as_posix()}/_") for name in folders if name not in skipped}
        folders[:] = [name for name, why in whole.items() if not why]
        single = {name: withheld.file((here / name).as_posix()) for name in files if name not in skipped}
        yield from (((here / name).as_posix(), why) for name, why in (whole | single).items() if why)


def _pattern(name: str) -> str:
    """rsync reads a backslash as an escape only in a pattern that has a wildcard."""
    return "/" + (re.sub(r"[*?\[\\]", r"\\\g<0>", name) if re.search(r"[*?\[]", name) else name)


def droplet_sync(
    home: Path, log: Log, bench: bool = True, fetch: bool = True, allow: list[str] | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Copies the working folder to DROPLET_HOST, without secrets, runs and dreams, and probes the GPU there."""
    host = setting("DROPLET_HOST", r"\w[\w.:-]*", "the droplet's address")
    user = setting("DROPLET_USER", r"\w[\w.-]*", "the user on the droplet")
    # What is there and not here is deleted, so it is never a top folder.
    there = setting("DROPLET_REMOTE_PATH", r"(/\w[\w.-]*){2,}/?", "an absolute folder two or more deep", WORKSPACE)
    key, folder = Path(os.environ.get("DROPLET_SSH_KEY") or "~/.ssh/id_ed25519").expanduser(), Path.cwd().resolve()
    ssh = ["ssh", "-i", str(key), "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new"]
    copy, far = (
        ["rsync", "-az", "-e", shlex.join(ssh)],
        f"{user}@{f'[{host}]' if ':' in host else host}:{there.rstrip('/')}",
    )
    ssh, root, container = [*ssh, f"{user}@{host}"], "" if user == "root" else "sudo -n ", container_from()
    podman = f"command -v podman || {{ {root}apt-get update && {root}apt-get install -y podman; }}"
    steps = {
        "prepare": [*ssh, f"mkdir -p {there}"],
        "copy": [*copy, "--delete", "--from0", "--exclude-from=-", "./", f"{far}/"],
        "pull": [*ssh, f"{{ {podman}; }} && podman pull {container}"],
    }
    steps |= {"bench": [*ssh, bench_command(there, container)]} if bench else {}
    steps |= {"fetch": [*copy, f"{far}/plan.json", str(home / "plan.remote.json")]} if bench and fetch else {}
    kept = dict(_private(Withheld(folder, home, [os.path.normpath(each) for each in allow or ()])))
    if kept:
        log(f"not copied: {some([f'{name} {why}' for name, why in kept.items()], 20)}")
    if not dry_run:
        need_programs("ssh", "rsync")
        home.mkdir(parents=True, exist_ok=True)
    excluded = os.fsencode("\0".join([*_ANYWHERE, *map(_pattern, [*_AT_THE_TOP, *kept])]))
    for name, command in () if dry_run else steps.items():
        log(f"{name}…")
        done = subprocess.run(command, input=excluded * (name == "copy"), capture_output=True, check=False)
        if done.returncode:
            said = one_line(redact((done.stderr or done.stdout)[-2000:].decode(errors="replace")), 600)
            raise StageError(
                f"The step {name} exited {done.returncode}: {said}\nCheck DROPLET_HOST and DROPLET_SSH_KEY."
            )
    plan = steps["fetch"][-1] if "fetch" in steps and not dry_run else None
    return {"synced": not dry_run, "commands": list(map(shlex.join, steps.values())), "withheld": kept, "plan": plan}
