"""The first exchange of each row, and other words for its question."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import decode
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.data.rows import desirable, read_side
from mindxtrain_assets.data.sources import data_root, find_files
from mindxtrain_assets.extras.personas.persona import built_in
from mindxtrain_assets.extras.personas.voice import words
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.yaml_tree import YamlTree

PARAPHRASES = "paraphrases.yaml"
_FRAMES = ("Here is what I would like to know. {}", "{} Please answer in your own words.", "A friend asks: {}")


@dataclass(frozen=True)
class Lesson:
    system: str
    question: str
    answer: str

    @property
    def messages(self) -> list[dict[str, str]]:
        turns = [("system", self.system)] if self.system else []
        turns += [("user", self.question), ("assistant", self.answer)]
        return [{"role": role, "content": content} for role, content in turns]

    @property
    def prompt(self) -> list[dict[str, str]]:
        return self.messages[:-1]


def _lesson(row: Mapping[str, Any] | None) -> Lesson | None:
    first = {message["role"]: message["content"] for message in reversed(row["messages"] if row else ())}
    if not (first.get("user") and first.get("assistant")):
        return None
    return Lesson(first.get("system", ""), first["user"], first["assistant"])


def read_lessons(file: str | Path, log: Log | None = None) -> list[Lesson]:
    """Without a log to name it in, a row that is no exchange is an error."""
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(f"{path}: no such file. Give a file of chat rows.")
    lessons = []
    for read in read_rows(path):
        if lesson := _lesson(read.conversation):
            lessons.append(lesson)
            continue
        fault = f"\n  {path}:{read.line}: {read.reason or 'has no question and answer'}"
        if log is None:
            raise InputError(f"A row is no exchange:{fault}\nMend the row, or remove it.")
        log(f"note: a row is set aside:{fault}")
    return lessons


def lessons_at(data: Data, corpus: Path | None, log: Log) -> list[Lesson]:
    """From the rows that a generation trained on, or else from the recipe's files."""
    if corpus:
        lessons = list(filter(None, map(_lesson, desirable(read_side(corpus, "train")))))
    elif data.is_on_disk:
        lessons = [each for file in find_files(data, data_root(data)) for each in read_lessons(file.path, log)]
    else:
        lessons = []
    if not lessons:
        raise InputError("No row has a question and an answer to recall. Set data.path to the script.")
    return lessons


def inquiries(lessons: Iterable[Lesson], most: int) -> list[Lesson]:
    distinct: dict[str, Lesson] = {}
    for lesson in lessons:
        distinct.setdefault(lesson.question, lesson)
    return list(distinct.values())[:most]


def written_paraphrases(data: Data, file: str = "") -> dict[str, list[str]]:
    """Those of the built-in exchanges, and of `file`, which by default lies beside the script."""
    exchanges = (each for kind in built_in().values() for owner in kind.values() for each in owner["exchanges"])
    known = {each["user"]: each["paraphrases"] for each in exchanges}
    script = Path(data.path or ".").expanduser()
    path = Path(file).expanduser() if file else (script if script.is_dir() else script.parent) / PARAPHRASES
    if not (file or (data.path and path.is_file())):
        return known
    given: Any = YamlTree(decode(path.read_bytes(), str(path)), str(path)).value
    lists = given.values() if isinstance(given, dict) else [None]
    if not all(isinstance(each, list) and all(isinstance(text, str) for text in each) for each in lists):
        raise InputError(f"{path}: write each question as a key, with a list of its paraphrases.")
    return known | dict(given)


def reworded(
    asked: Sequence[Lesson], trained: Iterable[Lesson], written: Mapping[str, Sequence[str]]
) -> tuple[list[Lesson], str]:
    """With their source. A template keeps the question's own words, so it is the weaker test."""
    seen = {tuple(words(lesson.question)) for lesson in trained}
    found = [replace(each, question=text) for each in asked for text in written.get(each.question, ())]
    if unseen := [each for each in found if tuple(words(each.question)) not in seen]:
        return unseen, "written"
    framed = (replace(each, question=_FRAMES[n % len(_FRAMES)].format(each.question)) for n, each in enumerate(asked))
    return list(framed), "template"
