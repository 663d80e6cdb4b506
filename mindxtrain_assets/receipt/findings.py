"""The result of verifying a run folder."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Findings:
    checks: dict[str, bool | None] = field(default_factory=dict)
    """The 1.x checks. None where there was nothing to check against."""
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """Where the manifest disagrees with itself or with the files it lists."""
    notes: list[str] = field(default_factory=list)
    files_checked: int = 0
    signer: str | None = None
    """The id of the trusted key that signed the manifest."""
    purged: list[str] = field(default_factory=list)
    freed: list[str] = field(default_factory=list)

    def problems(self) -> list[str]:
        kinds = {"changed": self.changed, "missing": self.missing, "added": self.added, "broken": self.broken}
        return [f"{kind}: {name}" for kind, names in kinds.items() for name in names]

    def to_dict(self) -> dict[str, Any]:
        return {"verified": not self.problems(), "signed": self.signer is not None} | asdict(self)
