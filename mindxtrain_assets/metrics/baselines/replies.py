"""Adds each baseline's reply to the samples."""

from collections import defaultdict
from collections.abc import Sequence

from mindxtrain_assets.metrics.answers import parse_object
from mindxtrain_assets.metrics.baselines.known import Known, commonest
from mindxtrain_assets.metrics.baselines.linear import classified
from mindxtrain_assets.metrics.baselines.lookup import Lookup
from mindxtrain_assets.metrics.metric import scores_of
from mindxtrain_assets.metrics.questions import Question
from mindxtrain_assets.metrics.samples import Reply, Sample, answer_of, set_of
from mindxtrain_assets.metrics.tasks import TASKS, TEXT_SIMILARITY


def is_plain(known: Known) -> bool:
    """Whether it may be a label."""
    return not (known.has_tools or parse_object(known.text))


def _of_the_task(known: Sequence[Known], task: str) -> Sequence[Known]:
    if task == "tools":
        return [each for each in known if each.has_tools] or known
    return [each for each in known if not each.has_tools and is_plain(each) != (task == "json")] or known


def _score(samples: Sequence[Sample], replies: Sequence[Reply]) -> float:
    task = TASKS[samples[0]["task"]]
    scores = (scores_of(answer_of(*pair), task.metrics) for pair in zip(samples, replies, strict=True))
    return sum(each.get(task.main or TEXT_SIMILARITY, 0) for each in scores)


def add_baselines(samples: Sequence[Sample], questions: Sequence[Question], known: Sequence[Known]) -> None:
    """The lookup is given its best way on each set of questions, which errs in its favour."""
    for task in {sample["task"] for sample in samples} if known else ():
        rows, numbers = _of_the_task(known, task), [n for n, sample in enumerate(samples) if sample["task"] == task]
        own, asked = [samples[number] for number in numbers], [questions[number] for number in numbers]
        ways, majority, sets = list(Lookup(rows).ways(asked)), commonest(rows).reply, defaultdict(list)
        for place, sample in enumerate(own):
            sets[set_of(sample)].append(place)
        for places in sets.values():
            best = max(ways, key=lambda way: _score([own[at] for at in places], [way[at] for at in places]))
            for at in places:
                own[at] |= {"lookup": best[at], "majority": majority}
        if task in ("labels", "tools"):
            for sample, answer in zip(own, classified(rows, [each.messages for each in asked]), strict=True):
                sample["linear"] = answer.reply
