"""A linear classifier on word and character TF-IDF, for labels and for the choice of a tool."""

import random
from collections.abc import Sequence
from typing import Any

from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from mindxtrain_assets.data.conversation import Message
from mindxtrain_assets.metrics.baselines.known import Known, commonest
from mindxtrain_assets.metrics.exchanges import answer_text

MOST_ANSWERS, MOST_CHARACTERS = 20_000, 1000


def _text(asked: list[Message], back: int) -> str:
    """The turn that is so far from the end, behind its role, so that it is never empty."""
    if len(asked) < back:
        return "nothing"
    return f"{asked[-back]['role']} {answer_text(asked[-back])[:MOST_CHARACTERS]}"


class Features:
    """The last turn's words and pieces of words, and the words of the two turns before it."""

    def __init__(self) -> None:
        words: dict[str, Any] = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2), "sublinear_tf": True}
        self.parts = [
            (1, TfidfVectorizer(**words)),
            (1, TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)),
            (2, TfidfVectorizer(**words)),
            (3, TfidfVectorizer(**words)),
        ]

    def fit(self, prompts: Sequence[list[Message]]) -> Any:
        return hstack([part.fit_transform([_text(each, back) for each in prompts]) for back, part in self.parts], "csr")

    def of(self, prompts: Sequence[list[Message]]) -> Any:
        return hstack([part.transform([_text(each, back) for each in prompts]) for back, part in self.parts], "csr")


def classified(known: Sequence[Known], prompts: Sequence[list[Message]]) -> list[Known]:
    """For each prompt, the commonest answer with the label that it is given. A rare tool weighs as a common one."""
    known = random.Random(0).sample(known, min(len(known), MOST_ANSWERS))
    labels = [each.label for each in known]
    answers = {label: commonest([each for each in known if each.label == label]) for label in set(labels)}
    if len(answers) < 2:
        return [*answers.values()] * len(prompts)
    features, model = Features(), LinearSVC(class_weight="balanced" if known[0].has_tools else None, random_state=0)
    model.fit(features.fit([each.asked for each in known]), labels)
    return [answers[label] for label in model.predict(features.of(prompts))]
