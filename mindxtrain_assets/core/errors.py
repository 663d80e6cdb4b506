"""Failures that a user can act on. Each carries its exit code and is shown without a traceback."""

import errno

MAKE_ROOM = "Make free space, and try again; `mindxtrain gc` frees old generations."


class MindxtrainError(Exception):
    exit_code = 3

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        if exit_code is not None:
            self.exit_code = exit_code


class InputError(MindxtrainError, ValueError):
    """Bad or missing input."""

    exit_code = 1


class MismatchError(MindxtrainError):
    """Stored files differ from their digests."""

    exit_code = 2


class StageError(MindxtrainError):
    """A stage had good input and still failed."""


class GateError(MindxtrainError):
    """A gate refused."""

    exit_code = 4


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def describe_os_error(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    fix = MAKE_ROOM if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the path and its permissions."
    return f"{where}{error.strerror or first_line(error)}. {fix}"
