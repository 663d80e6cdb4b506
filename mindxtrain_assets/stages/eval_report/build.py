"""The `eval_report` stage: base model, new model and the lookup baseline on the same questions."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from mindxtrain_assets.core.files import read_json, to_json_line, write_atomic, write_json, write_jsonl
from mindxtrain_assets.core.machine import library_versions
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data.funnel import examples
from mindxtrain_assets.data.rows import desirable, draw_prompts, read_inherited, read_side
from mindxtrain_assets.metrics import harness
from mindxtrain_assets.metrics.answers import matching_fields
from mindxtrain_assets.metrics.holdout_tasks import run_holdout_tasks
from mindxtrain_assets.metrics.lookup import nearest_answers
from mindxtrain_assets.metrics.metric import load_metrics
from mindxtrain_assets.metrics.objectives import objective_of
from mindxtrain_assets.metrics.questions import Question, to_questions
from mindxtrain_assets.metrics.replies import Reply, ask
from mindxtrain_assets.metrics.report import LM_EVAL, MARKS, QUANTIZATION, REPORT, SAMPLES
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.model.encoding import shards
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.fitting import Fitted, fit
from mindxtrain_assets.model.encoding.tokenizers import has_tokenizer
from mindxtrain_assets.model.engine.allocator import free_gpu_memory
from mindxtrain_assets.model.engine.plan import read_execution
from mindxtrain_assets.pipeline import vllm
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.artifacts import (
    AUTOTUNE_PLAN,
    BASE_MODEL,
    CHECKPOINT,
    DREAM_CORPUS,
    DREAM_SNAPSHOT,
    PACKED_SHARDS,
    QUANTIZED_MODEL,
)
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.stages.eval_report.fetch import Withheld

# An answer may run this much longer than the longest reference before it counts as not stopping.
ANSWER_ROOM = 1.25
TASK_TOKENS = 16384


@dataclass(frozen=True)
class Encoded:
    """The hold-out in one model's tokens. An imported model may have a template and a tokenizer of its own."""

    encoder: ChatEncoder
    questions: list[Question]


class Evaluation:
    """The questions of one report, and the scoring of each contender on them."""

    def __init__(self, job: Job[Withheld]) -> None:
        self.job = job
        self.withheld = job.external.tasks
        asked = job.recipe.eval.harness
        scored = asked.model_copy(update={"tasks": tuple(name for name in asked.tasks if name not in self.withheld)})
        self.settings = job.recipe.eval.model_copy(update={"harness": scored})
        self.execution = read_execution(job.input(AUTOTUNE_PLAN))
        self.held_out = list(read_side(job.input(DREAM_CORPUS), "holdout"))
        self.drawn = drawn = draw_prompts(self.held_out, self.settings.holdout.max_prompts)
        self.method = job.recipe.train.method
        self.uses_vllm = bool(self.settings.harness.tasks) and vllm.is_used(job.recipe, self.execution.device)
        trusted, limit = job.recipe.model.trust_remote_code, job.token_limit
        checkpoints = {"base": None, "new": job.input(CHECKPOINT)}
        encoders = {who: ChatEncoder(job.model_dir, trusted, own, job.date) for who, own in checkpoints.items()}
        fitted = {who: fit(desirable(drawn), encoder, limit) for who, encoder in encoders.items()}
        lost = {row["row_id"]: row for each in fitted.values() for row in each.set_aside}
        self.set_aside, self.encoded = list(lost.values()), {}
        for who, encoder in encoders.items():
            shared = Fitted([pair for pair in fitted[who].rows if pair[0]["row_id"] not in lost], [])
            self.encoded[who] = Encoded(encoder, to_questions(shared))
        self.questions = self.encoded["new"].questions
        longest = max((s.answer_length for question in self.questions for s in question.sequences), default=0)
        room = max(int(ANSWER_ROOM * longest) + 8, self.method.sampled_tokens)
        self.new_tokens = self.settings.holdout.max_new_tokens or room
        self.context = read_pin(job.input(BASE_MODEL)).context_tokens

    def _tasks_on_vllm(self, is_new: bool) -> dict[str, Any]:
        job, length = self.job, min(self.context or TASK_TOKENS, TASK_TOKENS)
        folder = vllm.whole_model(job, self.execution) if is_new else job.model_dir
        free_gpu_memory()
        with vllm.running(job, folder, self.execution, length, ["--gpu-memory-utilization", "0.8"]) as served:
            own = folder if has_tokenizer(folder) else job.model_dir
            model = harness.behind(served.url, vllm.NAME, own, length, job.recipe.model.trust_remote_code)
            return harness.run_tasks(self.settings.harness, model, job.recipe.meta.seed)

    @cached_property
    def _task_memo(self) -> Memo:
        job, settings = self.job, self.settings.harness
        engine = vllm.program() if self.uses_vllm else library_versions()
        asked = [settings.model_dump(mode="json"), job.recipe.meta.seed, harness.digest_of_tasks(settings)]
        return Memo(job.cache, "benchmarks", [job.key.stage_version, asked, job.key.external_digests, engine])

    def _tasks(self, name: str, scorer: Scorer) -> dict[str, Any]:
        """The recipe's benchmarks. They take hours, and the base model's are the same in every generation."""
        if known := self._task_memo.get([scorer.identity]):
            self.job.log(f"{name} model: its benchmark scores are known")
            return dict(json.loads(known[scorer.identity]))
        if self.uses_vllm:
            results = self._tasks_on_vllm(name == "new")
        else:
            language_model = harness.in_process(scorer.model, self.encoded[name].encoder.tokenizer)
            results = harness.run_tasks(self.settings.harness, language_model, self.job.recipe.meta.seed)
        self._task_memo.put({scorer.identity: json.dumps(results).encode()})
        return results

    def _scorer(self, name: str) -> Scorer:
        job, digests = self.job, [read_pin(self.job.input(BASE_MODEL)).digest]
        checkpoint = job.input(CHECKPOINT) if name == "new" else None
        digests += [job.key.inputs[CHECKPOINT.name]] if checkpoint else []
        return Scorer(job.model_dir, checkpoint, self.execution, job.recipe.model.trust_remote_code, job.cache, digests)

    def score(self, name: str) -> dict[str, Any]:
        """One model's replies to the hold-out, and its results on the recipe's tasks and the method's objective."""
        if not self.questions and not self.settings.harness.tasks:
            return {"replies": [], "harness": {}}
        self.job.log(f"{name} model: {len(self.questions)} hold-out prompts")
        scorer, own = self._scorer(name), self.encoded[name]
        results = self._tasks(name, scorer) if self.settings.harness.tasks else {}
        replies = ask(scorer, own.encoder, own.questions, self.new_tokens)
        if objective := objective_of(self.method):
            measured = objective(self.method, scorer, own.encoder, self.job.token_limit)
            results = harness.merge(results, measured.results(self.drawn, own.questions, replies))
        return {"replies": replies, "harness": results}

    def score_lookup(self) -> dict[str, Any]:
        trained = set(read_json(self.job.input(PACKED_SHARDS) / shards.INDEX)["row_ids"])
        corpus = self.job.input(DREAM_CORPUS)
        own = (row for row in read_side(corpus, "train") if row["row_id"] in trained)
        rows = desirable(chain(own, read_inherited(corpus, self.job.input(DREAM_SNAPSHOT))))
        answers = nearest_answers(rows, self.questions) if self.questions and rows else [""] * len(self.questions)
        return {"replies": [Reply(text=answer) for answer in answers], "harness": {}}


def _by_field(questions: list[Question], replies: list[Reply]) -> dict[str, float]:
    marks = defaultdict(list)
    for question, reply in zip(questions, replies, strict=True):
        for field, right in matching_fields(reply["text"], question.references).items():
            marks[field].append(right)
    return {field: sum(rights) / len(rights) for field, rights in marks.items()}


def run(job: Job[Withheld]) -> Outcome:
    evaluation = Evaluation(job)
    questions, metrics = evaluation.questions, load_metrics(job.recipe.eval.metrics)
    scored = {"base": evaluation.score("base"), "new": evaluation.score("new"), "lookup": evaluation.score_lookup()}
    results = {
        who: harness.merge(
            harness.plain(run_holdout_tasks(questions, own["replies"], metrics)) if questions else {}, own["harness"]
        )
        for who, own in scored.items()
    }
    marks = {who: results[who].pop(harness.BY_QUESTION, {}) for who in ("base", "new")}
    if any(marks.values()):
        write_atomic(job.output / MARKS, to_json_line({"schema_version": "1"} | marks))
    quantization = job.input(QUANTIZED_MODEL) / QUANTIZATION
    summary = {
        "prompts": len(questions),
        "prompts_held_out": len({row["prompt_id"] for row in evaluation.held_out}),
        "max_new_tokens": evaluation.new_tokens if questions else None,
        "scores": {who: harness.summarize(result) for who, result in results.items()},
        "tasks_ran_on": ("vllm" if evaluation.uses_vllm else "transformers")
        if evaluation.settings.harness.tasks
        else None,
        "tasks_withheld": evaluation.withheld,
        "quantized": read_json(quantization) if quantization.exists() else None,
    }
    details = {
        "fields": {who: _by_field(questions, own["replies"]) for who, own in scored.items()},
        "set_aside": evaluation.set_aside,
    }
    write_json(job.output / LM_EVAL, {"schema_version": "1", "results": {}} | results["new"])
    write_json(job.output / REPORT, {"schema_version": "1"} | summary | details)
    write_jsonl(
        job.output / SAMPLES,
        (
            {"id": q.id, "prompt_id": q.prompt_id, "split": q.split, "agent": q.agent}
            | {"messages": q.messages, "references": q.references}
            | {who: own["replies"][number] for who, own in scored.items()}
            for number, q in enumerate(questions)
        ),
    )
    notes = [] if questions else ["Hold-out tasks were not measured: no held-out prompt fits the model."]
    if evaluation.settings.harness.tasks:
        notes += vllm.notes_on_engine(job.recipe, evaluation.execution.device)
    notes += [f"{task} is not scored: {reason}." for task, reason in evaluation.withheld.items()]
    if lost := evaluation.set_aside:
        notes.append(f"{len(lost)} held-out rows were not evaluated:{examples(lost)}")
    return Outcome(summary, notes)
