"""Files that stay on this machine when a folder is sent elsewhere."""

import re
from pathlib import Path, PurePosixPath

from mindxtrain_assets.core.secrets import secret_in

_CREDENTIALS = re.compile(
    r"\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pypirc|git-credentials)"
)
_DREAM = re.compile(r".*_(training|evolutions)\.jsonl(\.gz)?")
_BLOCK, _OVERLAP = 1 << 22, 1 << 12


def why_by_name(name: str, dreams_too: bool = True) -> str | None:
    path = PurePosixPath(name.lower())
    if _CREDENTIALS.fullmatch(path.name) and path.suffix not in (".example", ".sample", ".template"):
        return "is named like a credential"
    return "is a dream" if dreams_too and _DREAM.fullmatch(path.name) else None


def why_by_content(data: bytes) -> str | None:
    """Binary files are not searched."""
    kind = b"\0" not in data[:8000] and secret_in(data.decode(errors="replace"))
    return f"holds {kind}" if kind else None


def why_private(root: Path, name: str, dreams_too: bool = True) -> str | None:
    if (why := why_by_name(name, dreams_too)) or not (root / name).is_file():
        return why
    with (root / name).open("rb") as file:
        block = b""
        while not why and (more := file.read(_BLOCK)) and b"\0" not in more[:8000]:
            why = why_by_content(block := block[-_OVERLAP:] + more)
    return why
