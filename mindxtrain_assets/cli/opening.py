"""What happens to the home around every command, so that no command has to remember it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindxtrain_assets.cli.output import say
from mindxtrain_assets.core.errors import GateError, MindxtrainError
from mindxtrain_assets.core.home import config_folder, make_private, may_hold_rows

_LEAVE_IT_ALONE = (None, "init", "recipe", "export", "key", "receipt", "restore", "selftest")


def _close(home: Path) -> None:
    with suppress(OSError):  # The command itself says what is wrong with the folder.
        if may_hold_rows(home):
            make_private(home)


def _uphold_tombstones(home: Path) -> None:
    from mindxtrain_assets.release.forgetting import uphold_tombstones

    try:
        uphold_tombstones(home, say)
    except GateError:
        return  # The ledger is damaged, or its key is not trusted. Whatever needs the ledger says so, and stops.
    except (MindxtrainError, OSError) as error:
        say(f"note: the tombstones could not be applied to all of the home. {error}")


@contextmanager
def opened(home: Path, command: str | None) -> Iterator[None]:
    if command in _LEAVE_IT_ALONE:
        yield
        return
    _close(home)
    if (home / "ledger.jsonl").exists() or (config_folder() / "tombstones").exists():
        _uphold_tombstones(home)
    try:
        yield
    finally:
        _close(home)


@contextmanager
def for_questions(home: Path) -> Iterator[list[str]]:
    """A copied home answers questions before its key is trusted. Gives a sentence on each such key."""
    from mindxtrain_assets.provenance.signing.keys import not_yet_trusted, reading_with, untrusted_keys_of

    untrusted = untrusted_keys_of(home)
    with reading_with(list(untrusted.values())):
        yield [f"This home is {not_yet_trusted(path)}" for path in untrusted]
