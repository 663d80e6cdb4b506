"""What the self-test found."""

from pydantic import computed_field

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.core.models import Frozen


class Wrong(Exception):
    """A check ran, and its result is not the right one."""


class CannotRun(Exception):
    """A check applies to the device, and this machine lacks what it needs."""


def expect(holds: object, detail: str) -> str:
    """`detail` gives the figures, which are told either way."""
    if not holds:
        raise Wrong(detail)
    return detail


class CheckReport(Frozen):
    name: str
    passed: bool
    ran: bool
    detail: str
    seconds: float

    def __str__(self) -> str:
        return f"{'passed' if self.passed else 'failed' if self.ran else 'not run':<9}{self.name}: {self.detail}"


class Report(Frozen):
    schema_version: str = "1"
    device: str
    checks: list[CheckReport]
    not_applicable: list[str]
    """The checks that are for another kind of device."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    @property
    def exit_code(self) -> int:
        return 0 if self.passed else StageError.exit_code
