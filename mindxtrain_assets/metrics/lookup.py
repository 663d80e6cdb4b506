"""The baseline that needs no model: repeat the answer of the most similar training row."""

from collections.abc import Iterable

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from mindxtrain_assets.data.rows import Row
from mindxtrain_assets.metrics.exchanges import exchanges, prompt_text
from mindxtrain_assets.metrics.questions import Question


def nearest_answers(trained: Iterable[Row], questions: list[Question]) -> list[str]:
    """Finds each question's nearest row by TF-IDF over words and word pairs, among its agent's if there are any."""
    known = [(row["agent"], prompt_text(asked), answer) for row in trained for asked, answer in exchanges(row)]
    agents, prompts, answers = zip(*known, strict=True)
    vectorizer = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    index = vectorizer.fit_transform(prompts)
    agent_of = np.array(agents)
    found = []
    for question in questions:
        similarity = (index @ vectorizer.transform([prompt_text(question.messages)]).T).toarray()[:, 0]
        found.append(answers[int(np.argmax(np.where(agent_of == question.agent, similarity + 2, similarity)))])
    return found
