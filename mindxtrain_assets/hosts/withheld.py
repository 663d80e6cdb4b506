"""Which files of a working folder never leave it."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mindxtrain_assets.core.private import why_by_content, why_by_name, why_private

_OF_A_RUN = re.compile(r"(.*/)?(runs/[^/]+/.+|.*\.(safetensors|gguf|duckdb))")
_ROWS = re.compile(rb'\A[^\n]*"(messages|conversations)"\s*:\s*\[\s*\{')
HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Withheld:
    folder: Path
    home: Path
    allowed: Collection[str] = ()
    """Files whose content the user vouches for. What a name gives away cannot be allowed."""

    def by_name(self, name: str) -> str | None:
        folders, path = PurePosixPath(name).parts[:-1], self.folder / name
        if path.is_relative_to(self.home.resolve()) or _OF_A_RUN.fullmatch(name) or folders[:1] == ("out",):
            return "belongs to a run"
        return "is a dream" if {"ltm", "stm"} & set(folders) else why_by_name(name)

    def _judge(self, name: str, head: Callable[[], bytes], secret: Callable[[], str | None]) -> str | None:
        if (why := self.by_name(name)) or name in self.allowed:
            return why
        return "holds training rows" if name.endswith((".jsonl", ".ndjson")) and _ROWS.match(head()) else secret()

    def blob(self, name: str, data: bytes) -> str | None:
        return self._judge(name, lambda: data[:HEAD_BYTES], lambda: why_by_content(data))

    def file(self, name: str) -> str | None:
        path = self.folder / name
        if path.is_symlink() or not path.is_file():
            return self.by_name(name)

        def head() -> bytes:
            with path.open("rb") as file:
                return file.read(HEAD_BYTES)

        return self._judge(name, head, lambda: why_private(self.folder, name))
