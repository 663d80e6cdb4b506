"""The base of every Pydantic model here, and a reader for those stored as JSON."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.packs import is_stored, read_stored
from mindxtrain_assets.core.text import decode


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())


M = TypeVar("M", bound=BaseModel)


def read_model(kind: type[M], path: Path, what: str) -> M:
    """Reads a JSON file as `kind`; `what` names it in errors."""
    if not is_stored(path):
        raise InputError(f"{path}: no such {what} file. Check the path.")
    try:
        return kind.model_validate_json(decode(read_stored(path), str(path)))
    except ValidationError as error:
        raise InputError(f"{path} is not a valid {what}:{faults_of(error)}") from None


def read_lines(kind: type[M], path: Path) -> list[M]:
    """A JSONL log. One that does not exist is empty."""
    found = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            found += [kind.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InputError(f"{path}:{number} is damaged. Mend the line, or remove it:{faults_of(error)}") from None
    return found


def faults_of(error: ValidationError) -> str:
    """A line for each, without the values, which may be secret."""
    faults = (f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}" for fault in error.errors()[:10])
    return "".join(f"\n  {fault.replace('Value error, ', '')}" for fault in faults)


def build(kind: type[M], value: object, what: str, exit_code: int | None = None) -> M:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{what}:{faults_of(error)}", exit_code) from None
