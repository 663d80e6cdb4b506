"""The tools that exist only where the operator allows them. None can pass --force or --public."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from mindxtrain_assets.api.commands import run_command
from mindxtrain_assets.api.mcp.marking import Result, as_data


class Decisions:
    def __init__(self, home: Path) -> None:
        self.home = home

    def promote(self, generation: str, reason: str = "") -> Result:
        """Judges a generation against the champion, and makes it the champion if it is better."""
        return dict(run_command(self.home, "promote", "--json", f"--reason=MCP: {reason}", "--", generation))

    def rollback(self, reason: str = "", project: str = "") -> Result:
        """Undoes the last promotion. Name the project where the home has several."""
        named = [f"--project={project}"] if project else []
        return dict(run_command(self.home, "rollback", "--json", f"--reason=MCP: {reason}", *named))

    def publish(self, generation: str) -> Result:
        """Uploads a generation that passed the gates to the targets that its recipe names."""
        return dict(run_command(self.home, "publish", "--json", f"--generation={generation}"))

    def forget(self, row_ids: Annotated[list[str], Field(min_length=1)], reason: str = "") -> Result:
        """Tombstones rows for good. Every model that learned one is withdrawn, the champion too."""
        return as_data(run_command(self.home, "audit", "forget", "--json", f"--reason=MCP: {reason}", "--", *row_ids))
