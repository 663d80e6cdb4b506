"""Each model is scored on each sequence once."""

import pytest

from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.trees import TreeRunner

ROWS = [Sequence("a", (5, 6, 7, 8, 2), 3), Sequence("b", (5, 6, 7, 9, 2), 3), Sequence("c", (5, 9, 9, 2), 2)]


@pytest.fixture
def computed(monkeypatch):
    """Each sequence that a runner scores."""
    seen, score = [], TreeRunner._losses

    def noting(self, sequences, *more):
        seen.extend(sequences)
        return score(self, sequences, *more)

    monkeypatch.setattr(TreeRunner, "_losses", noting)
    return seen


def test_only_what_these_weights_were_never_asked_is_computed(model_dir, tmp_path, computed):
    def scorer(digest="one", folder=model_dir, **plan):
        return Scorer(folder, None, Execution(**plan), False, tmp_path, [digest])

    first = scorer().score_and_answer(ROWS[:2], [2], 4)
    assert scorer(folder=tmp_path / "absent").score_and_answer(ROWS[:2], [2], 4) == first
    assert scorer().score(ROWS).items() >= first.losses.items()
    assert computed == ROWS

    computed.clear()
    assert len(scorer().score_and_answer(ROWS[:1], [], 6).answers[5, 6, 7]) == 6
    scorer("other weights").score(ROWS[:1])
    scorer(dtype="bfloat16").score(ROWS[:1])
    assert computed == ROWS[:1] * 3
