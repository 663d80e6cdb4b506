"""The rules for code that leaves the machine, applied to a working folder and to its history."""

import os
import tempfile
from pathlib import Path

from mindxtrain_assets.release.admission import rules_for


class Withheld:
    """Each method says why a file stays here, or gives None."""

    def __init__(self, folder: Path, home: Path, allow: list[str] | None) -> None:
        self.folder, self.home = folder, home.resolve()
        self.rules = rules_for(home, "code", [os.path.normpath(each) for each in allow or ()])

    def by_name(self, name: str) -> str | None:
        return "belongs to a run" if (self.folder / name).is_relative_to(self.home) else self.rules.never(name)

    def link(self, name: str, target: str) -> str | None:
        """Only its text is sent."""
        leaves = os.path.normpath(Path(name).parent / target).split("/")[0] in ("", "..")
        return self.by_name(name) or ("links out of the folder" if leaves and name not in self.rules.allowed else None)

    def blob(self, name: str, data: bytes) -> str | None:
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(data)
            copy.flush()
            return self.by_name(name) or self.rules.objection(name, Path(copy.name))

    def file(self, name: str) -> str | None:
        """A file that is gone has nothing to give away."""
        if (path := self.folder / name).is_symlink():
            return self.link(name, str(path.readlink()))
        if not path.is_file():
            return "is no file" if path.exists() else None
        return self.by_name(name) or self.rules.objection(name, path)
