"""`data.noise`: lists doubted training answers, and leaves them out on request.

Held-out rows are never looked at, since leaving out the hard ones would flatter every score.
"""

from collections import defaultdict
from typing import Any

from mindxtrain_assets.data.funnel import examples
from mindxtrain_assets.data.rows import read_side
from mindxtrain_assets.model.encoding.forest import Entry
from mindxtrain_assets.pipeline.job import Job
from mindxtrain_assets.provenance.artifacts import DREAM_CORPUS

CAUSE = "noisy"


class Noise:
    def __init__(self, job: Job) -> None:
        self.mode = job.recipe.data.noise if job.recipe.train.method.takes == "answers" else None
        self.doubted: list[dict[str, Any]] | None = None
        if self.mode:
            from mindxtrain_assets.stages.packed_shards.doubts import doubted_answers

            self.doubted = doubted_answers(list(read_side(job.input(DREAM_CORPUS), "train")))
        self._of_row: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        for each in self.doubted or () if self.mode == "set_aside" else ():
            self._of_row[each["row_id"]][each["answer"]] = each
        self.rows_set_aside: list[dict[str, Any]] = []
        self.answers_set_aside = 0

    def without_doubted(self, answers: list[Entry]) -> list[Entry]:
        """Of one row. A doubted answer stays in the prompts of later ones. A row without others is set aside."""
        if not (doubts := self._of_row.get(answers[0].row_id)):
            return answers
        kept = [answer for number, answer in enumerate(answers, 1) if number not in doubts]
        self.answers_set_aside += len(answers) - len(kept)
        self.rows_set_aside += [] if kept else [doubts[1] | {"cause": CAUSE}]
        return kept

    def summary(self) -> dict[str, Any]:
        if self.doubted is None:
            return {}
        return {"doubted_answers": len(self.doubted), "answers_set_aside": self.answers_set_aside}

    def notes(self) -> list[str]:
        if self.doubted is None:
            return ["data.noise: no effect, the rows have neither labels nor tool calls."] if self.mode else []
        fate = "are not trained on" if self.mode == "set_aside" else "data.noise=set_aside would leave them out"
        return [f"{len(self.doubted)} answers look wrong, and {fate}:{examples(self.doubted)}"] if self.doubted else []
