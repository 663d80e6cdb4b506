"""Finds the labels and tool calls that contradict those of similar rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.baselines.known import Known, known_in
from mindxtrain_assets.metrics.baselines.linear import Features
from mindxtrain_assets.metrics.baselines.replies import is_plain
from mindxtrain_assets.metrics.exchanges import answer_text
from mindxtrain_assets.metrics.tasks import are_labels
from mindxtrain_assets.stages.packed_shards.misfits import misplaced_calls

FOLDS = 5
# A label with fewer answers than this is too rare to be contradicted.
LEAST_ANSWERS = 2 * FOLDS
# An argument is expected in the conversation if at least this share of its values stand there.
MOSTLY_QUOTED = 0.6
Doubts = dict[Known, str]


def _chances(known: Sequence[Known], labels: np.ndarray) -> np.ndarray:
    """Each answer's chance of each label, by a classifier that has not seen its row."""
    features, chances = Features().fit([each.asked for each in known]), np.zeros((len(known), labels.max() + 1))
    for seen, unseen in GroupKFold(FOLDS).split(features, groups=[each.row_id for each in known]):
        model = LogisticRegression(C=1 if known[0].has_tools else 10, tol=1e-3, max_iter=200)
        model.fit(features[seen], labels[seen])
        chances[np.ix_(unseen, model.classes_)] = model.predict_proba(features[unseen])
    return chances


def _contradicted(known: Sequence[Known]) -> Doubts:
    """By confident learning: the classifier is as sure of another label as it is, on average, of that label's own."""
    rows_of = Counter(label for label, _ in {(each.label, each.row_id) for each in known})
    names = {
        name: number
        for number, name in enumerate(sorted(name for name, rows in rows_of.items() if rows >= LEAST_ANSWERS))
    }
    if len(names) < 2:
        return {}
    known = [each for each in known if each.label in names]
    labels = np.array([names[each.label] for each in known])
    chances = _chances(known, labels)
    found = np.flatnonzero(find_label_issues(labels, chances, n_jobs=1))
    what = "choice of tool" if known[0].has_tools else "label"
    return {known[n]: f"similar rows give its {what} a chance of {chances[n, labels[n]]:.0%}" for n in found}


def _arguments(known: Known) -> Iterator[tuple[tuple[str, str], bool]]:
    """Each text argument by tool and name, and whether its value stands in the conversation before it."""
    earlier = "\n".join(map(answer_text, known.asked)).casefold()
    for call in known.calls:
        for name, value in call["arguments"].items() if isinstance(call["arguments"], dict) else ():
            if isinstance(value, str):
                yield (call["name"], name), value.casefold() in earlier


def _made_up(known: Sequence[Known]) -> Doubts:
    """Calls in which no argument comes from the conversation, although other calls of the tool take some from there."""
    arguments, quoted = {each: list(_arguments(each)) for each in known}, defaultdict(list)
    for name, is_quoted in (argument for own in arguments.values() for argument in own):
        quoted[name].append(is_quoted)
    usual = {name for name, own in quoted.items() if len(own) >= LEAST_ANSWERS and np.mean(own) >= MOSTLY_QUOTED}
    marks = {each: [is_quoted for name, is_quoted in own if name in usual] for each, own in arguments.items()}
    reason = "its arguments stand nowhere in the conversation, as those of similar calls do"
    return {each: reason for each, own in marks.items() if own and not any(own)}


def doubted_answers(rows: Sequence[Row]) -> list[dict[str, Any]] | None:
    """Each with its row, its number among the row's answers from 1, and the reason. None without labels or tools."""
    of_rows = [known_in([row]) for row in rows]
    with_tools = [each for own in of_rows for each in own if each.has_tools]
    labelled = [each for own in of_rows for each in own if is_plain(each)]
    if not are_labels(each.text for each in labelled):
        labelled = []
    if not (with_tools or labelled):
        return None
    doubts = _contradicted(labelled) | _contradicted(with_tools)
    for find in (misplaced_calls, _made_up):
        doubts |= find([each for each in with_tools if each not in doubts])
    return [
        {"row_id": row["row_id"], **row["sources"][0], "answer": number, "reason": doubts[each]}
        for row, own in zip(rows, of_rows, strict=True)
        for number, each in enumerate(own, 1)
        if each in doubts
    ]
