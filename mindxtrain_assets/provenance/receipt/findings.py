"""The result of verifying a run folder."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mindxtrain_assets.core.text import some


@dataclass
class Findings:
    checks: dict[str, bool | None] = field(default_factory=dict)
    """The 1.x checks. None where there was nothing to check against."""
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """Where the manifest disagrees with itself or with the files it lists."""
    untrusted: list[str] = field(default_factory=list)
    """Signatures that hold, by a key that the home carries and this user does not trust."""
    notes: list[str] = field(default_factory=list)
    files_checked: int = 0
    signer: str | None = None
    """The id of the trusted key that signed the manifest."""
    purged: list[str] = field(default_factory=list)
    freed: list[str] = field(default_factory=list)

    def problems(self) -> list[str]:
        kinds = {"changed": self.changed, "missing": self.missing, "added": self.added, "broken": self.broken}
        kinds["untrusted"] = self.untrusted
        return [f"{kind}: {name}" for kind, names in kinds.items() for name in names]

    @property
    def is_intact(self) -> bool:
        return not (self.changed or self.missing or self.added or self.broken)

    @property
    def verdict(self) -> str:
        """Why it does not verify, and what to do. It follows the run's name."""
        if self.is_intact:
            return f"is intact, but {' It is also '.join(self.untrusted)}"
        return f"does not verify: {some(self.problems())}. {self.advice}"

    @property
    def advice(self) -> str:
        is_only_added = not (self.changed or self.missing or self.broken)
        return "Move the added files out of its folder." if is_only_added else "Restore its files from a backup."

    def to_dict(self) -> dict[str, Any]:
        return {"verified": not self.problems(), "intact": self.is_intact, "signed": bool(self.signer)} | asdict(self)
