"""The search's own git worktree. Nothing here resets, stages or cleans the user's."""

from pathlib import Path

from mindxtrain_assets.clients.git import Git, author
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import some

PLAIN = ("-c", "core.hooksPath=/dev/null", "-c", "commit.gpgsign=false")


def locate_editable(contract: Path, editable: str) -> tuple[Git, str]:
    """The user's repository, and the editable's name in it."""
    if not (top := Git(contract.parent).ask("rev-parse", "--show-toplevel")):
        raise InputError(f"{contract} is in no git repository. Run `git init`, and commit {editable}.")
    path, user = (contract.parent / editable).resolve(), Git(Path(top), options=PLAIN)
    name = path.relative_to(top).as_posix() if path.is_relative_to(top) else ""
    if not (name and (user.ask("ls-tree", "HEAD", "--", name) or "").startswith("100")):
        raise InputError(f"{contract}: editable: {editable} is no committed file of {top}. Commit it.")
    return user, name


class Worktree:
    def __init__(self, user: Git, folder: Path, editable: str, researcher: str, start: str) -> None:
        if not (folder / ".git").exists():
            user("worktree", "add", "--force", "--detach", folder, start)
        self.git, self.name = Git(folder, author(researcher, "research@mindxtrain.invalid"), PLAIN), editable
        self.folder, self.editable = folder, folder / editable

    @property
    def head(self) -> str:
        return self.git("rev-parse", "HEAD")

    def fence(self, who: str, head: str | None = None, editable_too: bool = False, new_too: bool = False) -> None:
        """Stops the search, with everything left as it is, if more has changed than may."""
        changed = self.git.names("diff", "--name-only", "--no-renames", head or "HEAD")
        changed += self.git.names("ls-files", "--others", "--exclude-standard") if new_too else []
        is_plain = self.editable.is_file() and not self.editable.is_symlink()
        if outside := [name for name in changed if name != self.name or editable_too or not is_plain]:
            raise InputError(
                f"{who} changed {some(outside)}, which it may not. Nothing was reset: look in {self.folder}, "
                "and delete that folder to go on."
            )

    def restore(self, commit: str) -> None:
        """Ignored files stay, as caches."""
        self.git("reset", "--hard", "--quiet", commit)
        self.git("clean", "-dfq")

    def commit(self, parent: str, message: str, reference: str) -> str:
        self.git("reset", "--soft", parent)
        self.git("add", "--", self.name)
        self.git("commit", "--allow-empty", "--quiet", "--message", message)
        self.git("update-ref", reference, "HEAD")  # A discarded attempt stays readable.
        return self.head

    @property
    def content(self) -> str:
        return self.git("rev-parse", f"HEAD:{self.name}")

    def diff_from(self, commit: str) -> str:
        found = self.git.raw("diff-tree", "--patch", "--full-index", "--unified=3", commit, "HEAD", "--", self.name)
        return found.decode(errors="backslashreplace")
