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
    has_mcp: bool = False
    allowed: tuple[str, ...] = ()
    """The MCP tools that decide something, of those that the operator has switched on."""


MCP_IN_THE_UI = "MINDXTRAIN_UI_MCP"
"""How `ui --mcp` hands `roots` and `allowed` to its webserver, as JSON."""
