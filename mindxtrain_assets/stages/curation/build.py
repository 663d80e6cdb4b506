"""The `curation` stage: lists the distinct rows that dbt must leave out, each with its cause and reason."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np

from mindxtrain_assets.core.collector import collector_paused
from mindxtrain_assets.core.files import write_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data.conversation import Conversation
from mindxtrain_assets.data.funnel import examples
from mindxtrain_assets.data.parsed import TRANSFORMED_ID, read_conversations, read_facts
from mindxtrain_assets.data.sources import GOLDEN_PREFIX
from mindxtrain_assets.metrics.overlap import Questions
from mindxtrain_assets.metrics.texts import asked_and_answered
from mindxtrain_assets.model.engine.choices import device_for
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import read_tombstones
from mindxtrain_assets.provenance.artifacts import DREAM_SNAPSHOT, TOMBSTONES
from mindxtrain_assets.stages.curation.fetch import EMBEDDER, Aids
from mindxtrain_assets.stages.curation.rules import CONTINUED, Objection, filtered_out, objection_to

Search = Callable[[np.ndarray, float], Iterator[tuple[int, int, float]]]


class Curation:
    @collector_paused()
    def __init__(self, job: Job[Aids]) -> None:
        self.job, self.snapshot = job, job.input(DREAM_SNAPSHOT)
        self.excluded: dict[str, Objection] = {}
        self.first: dict[str, tuple[str, int, str, int]] = {}
        """Each row's first appearance: time, position, file and line. Golden rows sort first, undated ones last."""
        self.pairs: set[str] = set()
        self.transformed: dict[str, str] = {}
        """The id of each changed row's new text."""
        tombstones = set(read_tombstones(job.input(TOMBSTONES)).row_ids)
        filtered: dict[str, Objection | None] = {}
        repeats: dict[str, list[str]] = {}
        for facts in read_facts(self.snapshot):
            if row_id := facts["row_id"]:
                when = (
                    "" if facts["file"].startswith(GOLDEN_PREFIX) else facts.get("time") or facts["written_at"] or "~"
                )
                place = (when, facts["position"], facts["file"], facts["line"])
                self.first[row_id] = min(place, self.first.get(row_id, place))
                if TRANSFORMED_ID in facts:
                    self.transformed[row_id] = facts[TRANSFORMED_ID]
                if objection := objection_to(facts, job.recipe.data, job.recipe.train.method, tombstones):
                    self.excluded[row_id] = objection
                elif facts.get("kind") == "pair":
                    self.pairs.add(row_id)
                objection = filtered_out(facts, job.recipe.data.filter) if when else None
                filtered[row_id] = objection if filtered.get(row_id, objection) else None
                repeats[row_id] = facts.get("repeats", []) if when else []
        self.excluded = {row_id: why for row_id, why in filtered.items() if why} | self.excluded
        continued = {each for row_id, own in repeats.items() if own and row_id not in self.excluded for each in own}
        self.excluded = {row_id: CONTINUED for row_id in continued if self.first.get(row_id, [""])[0]} | self.excluded

    def remaining(self) -> Iterator[tuple[str, Conversation]]:
        return ((row_id, text) for row_id, text in read_conversations(self.snapshot) if row_id not in self.excluded)

    def drop_transformed_repeats(self) -> None:
        """Rows that differ in their sources may be the same once transformed. The oldest stays."""
        oldest: dict[str, str] = {}
        for row_id in sorted(self.first.keys() - self.excluded.keys(), key=self.first.__getitem__):
            if (kept := oldest.setdefault(self.transformed.get(row_id, row_id), row_id)) != row_id:
                _, _, file, line = self.first[kept]
                self.excluded[row_id] = Objection("transformed duplicate", f"repeats {file}:{line} once transformed")

    def drop_quotes(self, questions: Questions) -> None:
        for row_id, text in self.remaining():
            if task := questions.task_quoted_by(text):
                self.excluded[row_id] = Objection("eval overlap", f"quotes a question of the task {task}")

    def vectors(self, name: str, cause: Any, make: Callable[[list[tuple[str, str]]], np.ndarray]) -> dict[str, bytes]:
        def compute(rows: list[tuple[str, Conversation]]) -> Iterator[bytes]:
            self.job.log(f"{name}: {memo.computed + len(rows)} new rows")
            return (each.tobytes() for each in make([asked_and_answered(text) for _, text in rows]))

        memo = Memo(self.job.cache, name, [self.job.key.stage_version, cause])
        found = memo.through(self.remaining(), lambda row: self.transformed.get(row[0], row[0]), compute)
        return {row[0]: value for row, value in found}

    def drop_alike(self, cause: str, vectors: dict[str, bytes], dtype: type, search: Search, threshold: float) -> None:
        """The oldest of them stays, so that new dreams do not change what earlier generations kept."""
        if not (ids := sorted(vectors, key=self.first.__getitem__)):
            return
        stacked: np.ndarray = np.frombuffer(b"".join(map(vectors.pop, ids)), dtype).reshape(len(ids), 2, -1)
        for number, earlier, similarity in search(stacked, threshold):
            _, _, file, line = self.first[ids[earlier]]
            if not self.first[ids[number]][2].startswith(GOLDEN_PREFIX):  # Golden rows are scored in full.
                self.excluded[ids[number]] = Objection(cause, f"resembles {file}:{line} by {similarity:.2f}")

    def drop_duplicates(self) -> None:
        job, dedupe = self.job, self.job.recipe.data.dedupe
        if dedupe.minhash:
            from mindxtrain_assets.stages.curation import minhash

            vectors = self.vectors("minhash", metadata.version("datasketch"), minhash.signatures)
            self.drop_alike("minhash duplicate", vectors, np.uint32, minhash.duplicates, dedupe.minhash.threshold)
        if dedupe.semdedup:
            from mindxtrain_assets.stages.curation import semantic

            device = device_for(job.recipe, this_machine())
            embedder, search = (
                semantic.Embedder(str(job.external.embedder), device),
                partial(semantic.duplicates, device=device),
            )
            vectors = self.vectors("embeddings", job.key.external_digests[EMBEDDER], embedder.embed)
            self.drop_alike("semantic duplicate", vectors, np.float16, search, dedupe.semdedup.threshold)

    def notes(self) -> Iterator[str]:
        for cause, count in sorted(Counter(objection.cause for objection in self.excluded.values()).items()):
            places = sorted(
                (self.first[row], each.reason) for row, each in self.excluded.items() if each.cause == cause
            )
            rows = [{"file": file, "line": line, "reason": reason} for (_, _, file, line), reason in places]
            if cause != "tombstoned":
                yield f"{count} rows are set aside as {cause}:{examples(rows)}"
        method = self.job.recipe.train.method
        if (pairs := len(self.pairs - self.excluded.keys())) and method.takes not in ("pair", "judged"):
            yield f"{pairs} rows are preference pairs; {method.kind} learns their chosen answers."


def run(job: Job[Aids]) -> Outcome:
    curation = Curation(job)
    if curation.transformed:
        curation.drop_transformed_repeats()
    if job.external.questions:
        curation.drop_quotes(Questions(job.external.questions))
    curation.drop_duplicates()
    excluded = [{"row_id": row_id, **objection._asdict()} for row_id, objection in sorted(curation.excluded.items())]
    write_json(job.output, {"schema_version": "1", "excluded": excluded})
    causes = Counter(row["cause"] for row in excluded)
    summary = {"distinct_rows": len(curation.first), "excluded": len(excluded), "causes": dict(sorted(causes.items()))}
    return Outcome(summary, [*job.external.notes, *curation.notes()])
