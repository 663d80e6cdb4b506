"""What the operator decides about the API."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    home: Path
    key: str = field(default="", repr=False)
    roots: tuple[Path, ...] = ()
    """Resolved folders that a submitted recipe may read."""
    max_body_bytes: int = 1 << 20
    max_queue: int = 8
    host: str = "127.0.0.1"
