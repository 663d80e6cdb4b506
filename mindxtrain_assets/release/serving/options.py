"""How to serve: the options of `mindxtrain serve`, of the UI's job and of a ledger entry."""

from typing import Literal, Self

from pydantic import Field

from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.secrets import SECRET_NAME, redact
from mindxtrain_assets.recipe.release import TAG, ServeTarget
from mindxtrain_assets.release.gguf import GgufType

Dtype = Literal["auto", "half", "float16", "bfloat16", "float", "float32"]
MASK = "[redacted]"


def masked(arguments: list[str]) -> list[str]:
    """Without the value of any flag that is named like a secret."""
    shown, is_secret = [], False
    for argument in arguments:
        flag, equals, _ = argument.partition("=")
        if argument.startswith("--"):
            is_secret = bool(SECRET_NAME.search(flag.replace("-", "_")))
            shown.append(f"{flag}={MASK}" if is_secret and equals else redact(argument))
        else:
            shown.append(MASK if is_secret else redact(argument))
    return shown


class Options(Frozen):
    to: ServeTarget = "vllm"
    tag: str | None = Field(None, pattern=TAG)
    register_as_fallback: bool = False
    mindx_base_url: str | None = None
    merge: bool = False
    host: str = Field("127.0.0.1", min_length=1)
    port: int | None = Field(None, ge=1, le=65535)
    dtype: Dtype = "auto"
    gguf_type: GgufType = "f16"
    program: str | None = None
    server_args: tuple[str, ...] = ()
    ready_timeout: float = Field(600.0, ge=0)
    cpu_kvcache_gib: int = Field(4, ge=1)
    bankml_system: str = ""
    bankml_params: tuple[str, ...] = ()
    bankml_stops: tuple[str, ...] = ()
    bankml_convert: bool = False

    def _parted(self) -> tuple[str, list[str]]:
        """The value of --api-key among `server_args`, and the other arguments."""
        key, others, arguments = "", [], iter(self.server_args)
        for argument in arguments:
            flag, equals, value = argument.partition("=")
            if flag in ("--api-key", "--api_key"):
                key = value if equals else next(arguments, "")
            else:
                others.append(argument)
        return key, others

    @property
    def passed_on(self) -> list[str]:
        """Without the key, as every user of the machine can read a command line."""
        return self._parted()[1]

    @property
    def key(self) -> str:
        """The one that is given among `server_args`."""
        return self._parted()[0]

    def without_secrets(self) -> Self:
        url, system = self.mindx_base_url and redact(self.mindx_base_url), redact(self.bankml_system)
        changes = {"server_args": tuple(masked(list(self.server_args))), "mindx_base_url": url, "bankml_system": system}
        return self.model_copy(update=changes)
