"""base_model.json: the model that a generation starts from, by commit and by the digest of each file."""

from pathlib import Path
from typing import Literal

from mindxtrain_assets.core.hashing import digest_listing
from mindxtrain_assets.core.models import Frozen, read_model


class BaseModelPin(Frozen):
    schema_version: Literal["1"] = "1"
    name: str
    """A Hub id, or the whole path that a folder had."""
    revision: str | None
    """The Hub commit; None for a local folder."""
    model_type: str
    context_tokens: int | None
    files: dict[str, str]

    @property
    def digest(self) -> str:
        return digest_listing(self.files)


def read_pin(path: Path) -> BaseModelPin:
    return read_model(BaseModelPin, path, "base model record")
