"""Finds the tool calls whose arguments seem to belong to another conversation.

A classifier learns to tell a tool's calls in their own places from the same calls shuffled. A misplaced call scores as
a shuffled one does, so the calls with low scores give the share of misplaced ones. With that
share, Bayes' rule gives each call's chance of being one.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, normalize

from mindxtrain_assets.metrics.baselines.known import Known
from mindxtrain_assets.metrics.baselines.linear import Features
from mindxtrain_assets.metrics.exchanges import prompt_text

SHUFFLES, NEIGHBOURS = 5, 30
LOW_SCORES = 0.75
"""A score is low if it is among this lowest share of the shuffled calls' scores."""
LEAST_CALLS = 20
MOST_CALLS = 3000
"""Each call is compared with every other, so a tool's calls are judged in groups of at most this many."""
# Lower than a half, since a wrong call in training does more harm than a missing right one.
DOUBTED_FROM = 0.3
# Where the shuffled calls' scores overlap the others' more than this, the conversation says too little of a call.
MOST_MISPLACED = 0.6


def _likeness(calls: Sequence[Known], words: Any, orders: np.ndarray) -> np.ndarray:
    """How like a call is to those that follow similar turns in other rows: on average, and at best."""
    asked, rows = normalize(Features().fit([each.asked for each in calls])), np.array([each.row_id for each in calls])
    nearness = (asked @ asked.T).toarray() * (rows[:, None] != rows)
    neighbours = np.argsort(-nearness, axis=1)[:, :NEIGHBOURS]
    weights = normalize(np.take_along_axis(nearness, neighbours, 1) ** 2, "l1")
    alike = (words @ words.T).toarray()
    np.fill_diagonal(alike, 0)
    to_neighbours = alike[orders[..., None], neighbours]
    return np.stack([(to_neighbours * weights).sum(2) - alike.mean(1)[orders], to_neighbours.max(2)], 2)


def _quoting(calls: Sequence[Known], vectorizer: TfidfVectorizer, words: Any, orders: np.ndarray) -> np.ndarray:
    """How much of a call's words stands in the conversation, and in its last turn."""
    earlier = vectorizer.transform(prompt_text(each.asked) for each in calls) > 0
    last = vectorizer.transform(prompt_text(each.asked[-1:]) for each in calls) > 0
    used = words > 0
    quoted = used.multiply(earlier).astype(float)
    # How often other calls quote each of its words. Counting the call itself would tell whether it is misplaced.
    expected = (used.multiply(quoted.sum(0)) - quoted).multiply(1 / used.sum(0)).tocsr()

    def figures(order: np.ndarray) -> list[np.ndarray]:
        every, found = used[order], used[order].multiply(earlier)
        shares = [np.ravel(words[order].power(2).multiply(each).sum(1)) for each in (earlier, last)]
        rarities = [np.log1p(each @ vectorizer.idf_) for each in (found, every)]
        missing = expected[order].sum(1) - expected[order].multiply(earlier).sum(1)
        return [*shares, *rarities, np.ravel(missing)]

    return np.stack([np.stack(figures(order), 1) for order in orders])


def _chances_of_being_misplaced(calls: Sequence[Known]) -> np.ndarray:
    count, rng = len(calls), np.random.default_rng(0)
    # An order names the call that is put in each place. The first is the true one.
    orders = np.stack([np.arange(count), *(rng.permutation(count) for _ in range(SHUFFLES))])
    vectorizer = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True)
    words = vectorizer.fit_transform(each.text for each in calls)
    figures = np.concatenate([_quoting(calls, vectorizer, words, orders), _likeness(calls, words, orders)], 2)
    figures, is_own = figures.reshape(orders.size, -1), np.arange(orders.size) < count
    classifier = make_pipeline(StandardScaler(), PolynomialFeatures(), LogisticRegression(C=0.1, max_iter=1000))
    scores = classifier.fit(figures, is_own).decision_function(figures)
    share = np.mean(scores[is_own] <= np.quantile(scores[~is_own], LOW_SCORES)) / LOW_SCORES
    if share > MOST_MISPLACED:
        return np.zeros(count)
    own = IsotonicRegression().fit_transform(scores, is_own)[is_own]
    return np.minimum(1, share * (1 - own) / (SHUFFLES * own))


def misplaced_calls(known: Sequence[Known]) -> dict[Known, str]:
    """Each with the reason."""
    of_tool, doubts = defaultdict(list), {}
    for each in known:
        of_tool[each.label].append(each)
    for own in (own for own in of_tool.values() if own[0].calls and len(own) >= LEAST_CALLS):
        groups = math.ceil(len(own) / MOST_CALLS)
        for calls in (own[first::groups] for first in range(groups)):
            for call, chance in zip(calls, _chances_of_being_misplaced(calls), strict=True):
                if chance > DOUBTED_FROM:
                    doubts[call] = f"its arguments belong to another conversation, with a chance of {chance:.0%}"
    return doubts
