"""Finds the rows that quote a question of one of the recipe's lm-eval tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from mindxtrain_assets.data.conversation import Conversation, all_messages
from mindxtrain_assets.metrics.harness import load_tasks
from mindxtrain_assets.metrics.texts import words
from mindxtrain_assets.recipe.measure import Harness

# A run of LONG words counts, or a whole question of SHORT or more. A shorter one must be a whole message.
LONG, SHORT = 13, 6
# A run in more questions than this is a task's boilerplate.
MOST_REPEATS = 10
Run = tuple[str, ...]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(inner)


def _question(task: Any, document: Any) -> str:
    """The longest field that the task asks, without the wording that the task puts around it."""
    prompt, fields = task.doc_to_text(document), [field.strip() for field in _strings(document)]
    if not isinstance(prompt, str):
        return max(fields, key=len, default="")
    return max((field for field in fields if field and field in prompt), key=len, default=prompt)


def task_questions(settings: Harness) -> dict[str, list[str]]:
    tasks = load_tasks(settings)["tasks"]
    return {name: [_question(task, document) for document in task.eval_docs] for name, task in sorted(tasks.items())}


def _runs(text: list[str], length: int) -> Iterator[Run]:
    return zip(*(text[at:] for at in range(length)), strict=False)


class Questions:
    def __init__(self, by_task: Mapping[str, list[str]]) -> None:
        self.whole: dict[Run, str] = {}
        self.by_start: dict[Run, list[tuple[Run, str]]] = defaultdict(list)
        for task, questions in by_task.items():
            asked = list(dict.fromkeys(filter(None, (tuple(words(question)) for question in questions))))
            self.whole |= dict.fromkeys(asked, task)
            long = (question for question in asked if len(question) >= SHORT)
            runs = Counter(run for each in long for run in dict.fromkeys(_runs(list(each), min(LONG, len(each)))))
            for run in (run for run, repeats in runs.items() if repeats <= MOST_REPEATS):
                self.by_start[run[:SHORT]].append((run, task))

    def task_quoted_by(self, conversation: Conversation) -> str | None:
        for message in all_messages(conversation):
            text = words(message["content"])
            if message["role"] != "assistant" and (task := self.whole.get(tuple(text))):
                return task
            for at, start in enumerate(_runs(text, SHORT)):
                for run, task in self.by_start.get(start, ()):
                    if tuple(text[at : at + len(run)]) == run:
                        return task
        return None
