"""`droplet sync`: copies the working folder to a machine, and probes its GPU."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import one_line, some
from mindxtrain_assets.extras.hosts.settings import CONTAINER, IMAGE, need_programs, setting
from mindxtrain_assets.extras.hosts.withheld import Withheld
from mindxtrain_assets.pipeline.job import Log

WORKSPACE, REPLACED = "/workspace/mindxtrain", ".replaced"
_CACHES = ("__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis")
_ANYWHERE = (".git", ".venv", "node_modules", *_CACHES)
_AT_THE_TOP = ("out", "dist", "build", "plan.json", ".bootstrap-done", REPLACED)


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


def _sorted_files(withheld: Withheld) -> Iterator[tuple[str, str | None]]:
    """Each file, with why it stays here. A folder that stays as a whole is not entered."""
    for parent, folders, files in os.walk(withheld.folder):
        here = Path(parent).relative_to(withheld.folder)
        skipped = (*_ANYWHERE, *(() if here.parts else _AT_THE_TOP))
        files += [name for name in folders if Path(parent, name).is_symlink()]
        whole = {
            name: withheld.by_name(f"{(here / name).as_posix()}/_")
            for name in folders
            if name not in (*skipped, *files)
        }
        folders[:] = sorted(name for name, why in whole.items() if not why)
        yield from (((here / name).as_posix(), why) for name, why in whole.items() if why)
        names = ((here / name).as_posix() for name in sorted(files) if name not in skipped)
        yield from ((name, withheld.file(name)) for name in names)


def droplet_sync(
    home: Path, log: Log, bench: bool = True, fetch: bool = True, allow: list[str] | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Copies the working folder's code and recipes to DROPLET_HOST, and probes the GPU there."""
    host = setting("DROPLET_HOST", r"\w[\w.:-]*", "the droplet's address")
    user = setting("DROPLET_USER", r"\w[\w.-]*", "the user on the droplet")
    there = setting("DROPLET_REMOTE_PATH", r"(/\w[\w.-]*){2,}/?", "an absolute folder two or more deep", WORKSPACE)
    key, folder = Path(os.environ.get("DROPLET_SSH_KEY") or "~/.ssh/id_ed25519").expanduser(), Path.cwd().resolve()
    ssh = ["ssh", "-i", str(key), "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new"]
    copy, far = (
        ["rsync", "-az", "-e", shlex.join(ssh)],
        f"{user}@{f'[{host}]' if ':' in host else host}:{there.rstrip('/')}",
    )
    ssh, root, container = [*ssh, f"{user}@{host}"], "" if user == "root" else "sudo -n ", container_from()
    podman = f"command -v podman || {{ {root}apt-get update && {root}apt-get install -y podman; }}"
    # Nothing there is deleted, and a file that differs from ours is moved aside.
    keeping = ["--checksum", "--backup", f"--backup-dir={REPLACED}/{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"]
    steps = {
        "prepare": [*ssh, f"mkdir -p {there}"],
        "copy": [*copy, *keeping, "--from0", "--files-from=-", "./", f"{far}/"],
        "pull": [*ssh, f"{{ {podman}; }} && podman pull {container}"],
    }
    steps |= {"bench": [*ssh, bench_command(there, container)]} if bench else {}
    steps |= {"fetch": [*copy, f"{far}/plan.json", str(home / "plan.remote.json")]} if bench and fetch else {}
    files = dict(_sorted_files(Withheld(folder, home, allow)))
    kept, sent = {name: why for name, why in files.items() if why}, [name for name, why in files.items() if not why]
    if kept:
        log(f"not copied: {some([f'{name} {why}' for name, why in kept.items()], 20)}")
    if not dry_run:
        need_programs("ssh", "rsync")
        home.mkdir(parents=True, exist_ok=True)
    listed = os.fsencode("".join(f"./{name}\0" for name in sent))
    for name, command in () if dry_run else steps.items():
        log(f"{name}…")
        done = subprocess.run(command, input=listed if name == "copy" else b"", capture_output=True, check=False)
        if done.returncode:
            said = one_line(redact((done.stderr or done.stdout)[-2000:].decode(errors="replace")), 600)
            raise StageError(
                f"The step {name} exited {done.returncode}: {said}\nCheck DROPLET_HOST and DROPLET_SSH_KEY."
            )
    plan = steps["fetch"][-1] if "fetch" in steps and not dry_run else None
    commands = list(map(shlex.join, steps.values()))
    return {"synced": not dry_run, "commands": commands, "sent": sent, "withheld": kept, "plan": plan}
