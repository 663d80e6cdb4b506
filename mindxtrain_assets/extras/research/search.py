"""Edit, commit, measure, and keep or reset."""

import time
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.extras import require
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes, digest_json
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.extras.research.attempts import Attempt, add_attempt, attempts_of, champions
from mindxtrain_assets.extras.research.bounded import end_leftover, reported, run_bounded
from mindxtrain_assets.extras.research.contract import read_contract
from mindxtrain_assets.extras.research.editors import check_editable, edit, read_flat
from mindxtrain_assets.extras.research.worktree import Worktree, locate_editable
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.schema import ATTEMPT_DIFF


class Search:
    """A contract at one path is one search, so the same command resumes it."""

    def __init__(
        self, home: Path, path: Path, root: Path, researcher: str, log: Log, environment: dict[str, str]
    ) -> None:
        self.contract, path = read_contract(path), path.resolve()
        if self.contract.editor == "optuna":
            require("research", "The optuna editor")
        self.home, self.root, self.researcher, self.log = home, root, researcher, log
        self.user, self.editable = locate_editable(path, self.contract.editable)
        self.start_in = path.parent.relative_to(self.user.folder)
        self.name = digest_json([str(path), self.contract.model_dump(exclude={"seconds", "finish"})])[:12]
        self.folder, self.is_built_in = root / self.name, isinstance(self.contract.editor, str)
        self.environment = environment
        self.attempts: list[Attempt] = []

    def _run(self, tree: Worktree, command: tuple[str, ...], what: str) -> tuple[int | None, str, Path]:
        diff = self.folder / "attempt.diff"
        write_atomic(diff, tree.diff_from(self.attempts[0].commit) if self.attempts else "")
        environment = self.environment | {
            "MINDXTRAIN_HOME": str(self.home),
            "MINDXTRAIN_ATTEMPT": f"research-{self.name[:6]}-{tree.content[:8]}",
            "MINDXTRAIN_ATTEMPTS": str(self.root / "attempts.jsonl"),
            "MINDXTRAIN_EDITABLE": str(tree.editable),
            ATTEMPT_DIFF: str(diff),
        }
        (where := tree.folder / self.start_in).mkdir(parents=True, exist_ok=True)
        log = self.folder / "logs" / f"{what}.log"
        return *run_bounded(command, where, environment, self.contract.seconds, log), log

    def _edit(self, tree: Worktree, champion: Attempt) -> None:
        if isinstance(self.contract.editor, str):
            return edit(self.contract, tree.editable, self.attempts)
        code, _, log = self._run(tree, self.contract.editor, f"{len(self.attempts)}-editor")
        tree.fence("The editor", champion.commit, new_too=True)
        if code != 0:
            tree.restore(champion.commit)
            raise InputError(f"The editor {'ran out of time' if code is None else f'exited {code}'}. See {log}.")

    def _measure(self, tree: Worktree, champion: Attempt | None) -> dict[str, Any]:
        if twin := next((each for each in self.attempts if each.content == tree.content), None):
            return {"status": "duplicate", "note": f"the same as attempt {twin.number}"}
        commit, metric = tree.head, self.contract.metric
        code, printed, log = self._run(tree, self.contract.command, str(len(self.attempts)))
        tree.fence("The command", commit, editable_too=True)
        if code != 0 or (found := reported(printed, metric)) is None:
            why = f"exited {code}" if code else f'printed no line with a finite {{"{metric}": number}}'
            why = f"ran beyond {self.contract.seconds:g} s" if code is None else why
            if champion is None:
                last = "".join(f"\n  {line}" for line in log.read_text().splitlines()[-4:])
                raise InputError(f"There is no baseline: the command {why}. See {log}.{last}")
            return {"status": "timeout" if code is None else "failed", "note": f"the command {why}; see {log}"}
        facts = {key: str(found[key]) for key in ("basis", "generation") if found.get(key)} | {"metric": found[metric]}
        if champion is None or champion.metric is None:
            return facts | {"status": "baseline"}
        if facts.get("basis") != champion.basis:
            tree.restore(champion.commit)
            raise InputError(
                "The command measured on other data than the baseline, so the figures do not compare. "
                "Keep the data still, or start a new search with another --log-root."
            )
        return facts | {"status": "kept" if self.contract.is_better(found[metric], champion.metric) else "discarded"}

    def _attempt(self, tree: Worktree) -> None:
        number, start, champion = len(self.attempts), time.monotonic(), next(reversed(champions(self.attempts)), None)
        if champion:
            tree.restore(champion.commit)
            self._edit(tree, champion)
            tree.commit(champion.commit, f"Attempt {number} of {self.name}", f"refs/research/{self.name}/{number}")
        diff = tree.diff_from(self.attempts[0].commit) if champion else ""
        settings = read_flat(tree.editable) if self.is_built_in else {}
        self.log(f"attempt {number}: measuring {settings or tree.head[:8]}")
        facts = self._measure(tree, champion) | {"seconds": round(time.monotonic() - start, 1), "settings": settings}
        facts |= {"commit": tree.head, "parent": champion and champion.commit, "content": tree.content}
        facts |= {"attempt_diff": diff and digest_bytes(diff.encode()), "researcher": self.researcher}
        add_attempt(self.root, attempt := Attempt(search=self.name, number=number, at=timestamp(), **facts))
        self.attempts.append(attempt)
        self.log(f"attempt {number}: {attempt.status}, {attempt.note or f'{self.contract.metric} {attempt.metric:g}'}")

    def _open(self) -> Worktree:
        self.attempts = attempts_of(self.root, self.name)
        end_leftover(self.folder / "logs")
        start = champions(self.attempts)[-1].commit if self.attempts else self.user("rev-parse", "HEAD")
        if self.attempts:
            self.log(f"resuming after attempt {len(self.attempts) - 1}")
        elif self.user.names("diff", "--name-only", "HEAD"):
            self.log("note: the search starts from HEAD. Your uncommitted changes are not in it, and stay as they are.")
        tree = Worktree(self.user, self.folder / "worktree", self.editable, self.researcher, start)
        tree.fence("Something")
        tree.restore(start)
        if self.is_built_in:
            check_editable(self.contract, tree.editable)
        return tree

    def run(self, most: int) -> dict[str, Any]:
        """Until there are `most` attempts besides the baseline."""
        write_atomic(self.folder / ".gitignore", "*\n")  # It may lie inside the user's repository.
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError("This search is running already. Wait for it, or use another --log-root.") from None
        with lock:
            tree, branch = self._open(), f"research/{self.name}"
            while len(self.attempts) <= most:
                self._attempt(tree)
            tree.restore((best := champions(self.attempts)[-1]).commit)
            # A branch that the user has checked out, or built on, stays where it is.
            if tree.git.ask("fetch", "--quiet", ".", f"{best.commit}:refs/heads/{branch}") is None:
                self.log(f"note: {branch} is in use and was not moved. The champion is {best.commit}.")
            if self.contract.finish:
                self.log(f"finishing attempt {best.number}")
                code, _, log = self._run(tree, self.contract.finish, "finish")
                if code != 0:
                    raise InputError(f"The finish command failed. See {log}, and run this again.")
        return {
            "search": self.name,
            "metric": self.contract.metric,
            "baseline": self.attempts[0].metric,
            "champion": best.model_dump(),
            "branch": branch,
            "repository": str(self.user.folder),
            "ledger": str(self.root / "attempts.jsonl"),
            "attempts": [each.model_dump() for each in self.attempts],
        }
