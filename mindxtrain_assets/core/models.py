"""The base of every Pydantic model here, and a reader for those stored as JSON."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import decode


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=())


M = TypeVar("M", bound=BaseModel)


def read_model(kind: type[M], path: Path, what: str) -> M:
    """Reads a JSON file as `kind`; `what` names it in errors."""
    if not path.is_file():
        raise InputError(f"{path}: no such {what} file. Check the path.")
    try:
        return kind.model_validate_json(decode(path.read_bytes(), str(path)))
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}" for fault in error.errors()]
        raise InputError(f"{path} is not a valid {what}:\n  " + "\n  ".join(faults[:10])) from None
