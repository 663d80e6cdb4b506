"""Carries our errors through Dagster and back, so that the UI, the sensor and the command line say the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dagster import DagsterEventType, DagsterInstance, Failure

from mindxtrain_assets.core.disk import with_fix
from mindxtrain_assets.core.errors import MindxtrainError, StageError, describe_os_error, first_line
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.ui_words import for_the_ui

_WHOLE: ContextVar[list[MindxtrainError]] = ContextVar("whole errors")


@contextmanager
def with_whole_errors() -> Iterator[None]:
    """For a run in this process: it fails with the step's own message, and not with what Dagster has kept of that."""
    raised: list[MindxtrainError] = []
    token = _WHOLE.set(raised)
    try:
        yield
    except MindxtrainError as error:
        raise (raised[0] if raised else error) from None
    finally:
        _WHOLE.reset(token)


@contextmanager
def as_failure(name: str) -> Iterator[None]:
    try:
        yield
    except MindxtrainError as error:
        message = with_fix(redact(str(error)))
        _WHOLE.get([]).append(MindxtrainError(message, error.exit_code))
        # Dagster stores every error that led to a failure, even after `from None`.
        error.args, error.__cause__, error.__context__ = (for_the_ui(message),), None, None
        raise Failure(str(error), {"exit_code": error.exit_code}, allow_retries=False) from None
    except OSError as error:
        raise Failure(f"{name}: {describe_os_error(error)}", {"exit_code": 3}) from error


def failure_of(instance: DagsterInstance, run_id: str) -> BaseException:
    where = f"`mindxtrain ui` has the log, in run {run_id}."
    for entry in instance.all_logs(run_id, of_type=DagsterEventType.STEP_FAILURE):
        data = entry.get_dagster_event().step_failure_data
        if data.user_failure_data and "exit_code" in data.user_failure_data.metadata:
            code = data.user_failure_data.metadata["exit_code"].value
            return MindxtrainError(str(data.user_failure_data.description), int(str(code)))
        if data.error:
            if "Interrupt" in str(data.error.cls_name):
                return KeyboardInterrupt("It was interrupted.")
            cause = first_line(Exception((data.error.cause or data.error).message))
            return StageError(with_fix(f"{entry.step_key} failed: {redact(cause)}\n{where}"))
    ended = instance.all_logs(run_id, of_type=DagsterEventType.RUN_FAILURE)
    return StageError(f"{ended[-1].get_dagster_event().message if ended else 'The run failed.'} {where}")
