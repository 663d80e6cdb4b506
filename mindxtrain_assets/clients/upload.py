"""What the clients that upload take: files that have been checked, and who may see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.core.errors import InputError


def check_audience(place: str, is_public: bool, may_be_public: bool) -> None:
    if is_public and not may_be_public:
        raise InputError(f"Nothing was sent: {place} is public. Name a private place, or pass --public.")


@dataclass(frozen=True)
class Upload:
    """Files that have been checked for sending. Only `release.admission.pack` makes one."""

    files: Mapping[str, Path]
    """By the name that each has at its destination."""
    may_be_public: bool
