"""Which files may leave the machine. Each kind of upload has a list of what it means, and their content is read."""

import gzip
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import yaml

import mindxtrain_assets
from mindxtrain_assets.core.secrets import secret_in
from mindxtrain_assets.data.reading.decoding import as_text
from mindxtrain_assets.data.reading.read import Read, read_value
from mindxtrain_assets.data.reading.reader import ENDINGS, read_rows
from mindxtrain_assets.data.reading.subjects import subjects_among
from mindxtrain_assets.provenance.receipt.published import WEIGHTS

Kind = Literal["code", "space", "dataset", "model"]
_CODE = (
    r".*\.(py|pyi|typed|sh|sql|sol|c|h|cc|cpp|cu|hip|rs|go|js|jsx|ts|tsx|css|jinja|j2|toml|cfg|ini|lock|ya?ml|md|rst)"
    r"|(make|container|docker)file|licen[sc]e(\.txt)?|notice|\.(gitignore|gitattributes|dockerignore|python-version)"
    r"|(requirements|constraints|packages)[\w.-]*\.txt|package(-lock)?\.json|.*\.schema\.json|.*\.env\.example"
)
_PICTURE = r".*\.(png|jpe?g|gif|webp|ico)"
_TOKENIZER = r"(tokenizer|vocab|added_tokens)\.json|(vocab|merges)\.txt|.*\.(model|tiktoken)"
_GGUF = r"model\.\w+\.gguf"
_SETTINGS = r".*config\.json|.*\.index\.json|(special_tokens_map|chat_template)\.json|.*\.(jinja|py)"
CHECKPOINT_FILE = re.compile(rf"(additional_chat_templates/)?(?!.*/)({WEIGHTS}|{_TOKENIZER}|{_SETTINGS})")
"""What a model needs to load. A trainer's state, logs and own card are not among them."""
_MEANT: dict[Kind, tuple[str, str]] = {
    "code": (_CODE, "is neither code nor a recipe"),
    "space": (rf"{_CODE}|{_PICTURE}|.*\.(html|svg)", "is neither code nor a picture"),
    "dataset": (r"readme\.md|licen[sc]e(\.txt|\.md)?|\.gitattributes", "cannot be read as rows"),
    "model": (
        rf"{WEIGHTS}|{_TOKENIZER}|{_SETTINGS}|{_GGUF}|readme\.md|modelfile|(manifest|.*\.dsse)\.json"
        r"|model\.sig|bom\.cdx\.json",
        "is no model file",
    ),
}
_CREDENTIAL = re.compile(
    r"(\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pypirc|git-credentials))"
    r"(?<!\.example)(?<!\.sample)(?<!\.template)"
)
_DREAM = re.compile(r"(.*/)?((ltm|stm)/.*|.*_(training|evolutions)\.jsonl(\.gz)?)")
_OF_A_RUN = re.compile(r"out/.*|(.*/)?(runs/[^/]+/.+|.*\.(safetensors|gguf|duckdb))")
_REPORT = re.compile(r"\A\s*<!doctype html>.{0,600}<title>Audit of ", re.S | re.I)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrtbf])|(/))")
_BLOCK, _OVERLAP, _LONGEST_YAML = 1 << 22, 1 << 12, 1 << 20
_EXAMPLE_ROWS = 3


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (f"{key}: {text}" for text in _strings(inner))
    elif isinstance(value, list | tuple):
        yield from (text for inner in value for text in _strings(inner))
    elif isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")


def _texts(path: Path) -> Iterator[str]:
    """All the text of a file, with the fields and columns that training ignores."""
    with path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        start = file.read(4)
        file.seek(0)
        if start == b"PAR1":
            import pyarrow.parquet as pq

            table = pq.ParquetFile(file)
            yield from _strings([table.schema_arrow.names, table.schema_arrow.metadata])
            yield from ("\n".join(_strings(row)) for batch in table.iter_batches(128) for row in batch.to_pylist())
        else:
            text, block = as_text(file, start), ""
            while more := text.read(_BLOCK):
                yield (block := block[-_OVERLAP:] + more)


def _secret(path: Path) -> str | None:
    for text in _texts(path):
        plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[3] or "\n", text)
        if kind := secret_in(text) or (plain != text and secret_in(plain)):
            return f"holds {kind}"
    return None


def _yaml_rows(path: Path) -> Iterator[Read]:
    with suppress(yaml.YAMLError, ValueError, TypeError, RecursionError), path.open("rb") as file:
        for tree in yaml.safe_load_all(file.read(_LONGEST_YAML)):
            lists = [each for each in (tree.values() if isinstance(tree, dict) else [tree]) if isinstance(each, list)]
            yield from (read_value(1, value) for value in [tree, *(row for rows in lists for row in rows)])


def _is_our_own(name: str) -> bool:
    """A data file of this package, without which a copy of the checkout would not work."""
    top, _, rest = name.partition("/")
    is_data = bool(re.fullmatch(r"(\w+/)+\w+\.(html|json|txt)", rest)) and not rest.startswith(
        ("recipes/", "dbt_corpus/")
    )
    return top == mindxtrain_assets.__name__ and is_data and Path(mindxtrain_assets.__path__[0], rest).is_file()


@dataclass(frozen=True)
class Rules:
    """Each method gives the end of a sentence that begins with the file's name, or None for a file that may go."""

    kind: Kind
    tombstones: Collection[str]
    allowed: Collection[str] = ()
    """Names or patterns that the user vouches for. No credential, dream, run or forgotten row can be allowed."""

    @cached_property
    def _subjects(self) -> frozenset[str]:
        return subjects_among(self.tombstones)

    def never(self, name: str) -> str | None:
        if _CREDENTIAL.fullmatch(PurePosixPath(name).name.lower()):
            return "is named like a credential"
        if self.kind in ("code", "space"):
            return "belongs to a run" if _OF_A_RUN.fullmatch(name) else _DREAM.fullmatch(name.lower()) and "is a dream"
        return None

    def objection(self, name: str, path: Path) -> str | None:
        if why := self.never(name):
            return why
        short, (meant, otherwise) = PurePosixPath(name).name.lower(), _MEANT[self.kind]
        if name in self.allowed or any(fnmatchcase(name, pattern) for pattern in self.allowed):
            return next(filter(None, map(self._forgotten, read_rows(path, short))), None)
        if short.endswith(ENDINGS) and (
            self.kind == "dataset" or (self.kind == "model" and name.startswith("dreams/"))
        ):
            return self._as_rows(short, path)
        if not (re.fullmatch(meant, short) or _is_our_own(name)):
            return otherwise
        if self.kind == "model":
            return None if re.fullmatch(f"{WEIGHTS}|{_GGUF}|{_TOKENIZER}", short) else _secret(path)
        return self._as_code(short, path, _is_our_own(name))

    def _forgotten(self, row: Read) -> str | None:
        is_forgotten = not row.with_subjects(self._subjects).ids.isdisjoint(self.tombstones)
        return f"holds a forgotten row on line {row.line}" if is_forgotten else None

    def _as_rows(self, name: str, path: Path) -> str | None:
        for row in read_rows(path, name):
            if why := self._forgotten(row) or (row.reason and f"cannot be read on line {row.line}: {row.reason}"):
                return why
            if kind := secret_in("\n".join(_strings(row.conversation))):
                return f"holds {kind} on line {row.line}"
        return _secret(path)

    def _as_code(self, name: str, path: Path, is_our_own: bool) -> str | None:
        """The bytes decide, since rows are rows under any name."""
        with path.open("rb") as file:
            head = file.read(8000)
        if re.fullmatch(_PICTURE, name) and head.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF", b"\0\0\1\0")):
            return None
        if b"\0" in head or head.startswith((b"\x1f\x8b", b"PAR1")):
            return "is not plain text, and cannot be checked"
        if _REPORT.match(head.decode(errors="replace")) and not is_our_own:
            return "is an audit report"
        if name.endswith((".yaml", ".yml")) and any(row.row_id or row.former_ids for row in _yaml_rows(path)):
            return "holds training rows"
        # Read as JSON, it is a table only if its first line is a header. A manual may show a row or two.
        lines = rows = 0
        for row in read_rows(path, "code.json"):
            if why := self._forgotten(row):
                return why
            lines, rows = lines + 1, rows + bool(row.row_id or row.former_ids)
        return "holds training rows" if rows > min(_EXAMPLE_ROWS, lines / 2) else _secret(path)
