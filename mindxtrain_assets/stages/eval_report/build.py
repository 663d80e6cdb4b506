"""The `eval_report` stage: base model, new model and the baselines on the same questions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_json, to_json_line, write_atomic, write_json, write_jsonl
from mindxtrain_assets.core.machine import library_versions
from mindxtrain_assets.core.memo import Memo
from mindxtrain_assets.data.conversation import answer_turns
from mindxtrain_assets.data.funnel import examples
from mindxtrain_assets.data.rows import GOLDEN, desirable, draw_prompts, read_inherited, read_side
from mindxtrain_assets.metrics import harness
from mindxtrain_assets.metrics.answers import parse_object
from mindxtrain_assets.metrics.baselines.known import Known, known_in
from mindxtrain_assets.metrics.baselines.replies import add_baselines, is_plain
from mindxtrain_assets.metrics.exchanges import question_id
from mindxtrain_assets.metrics.holdout_tasks import run_holdout_tasks
from mindxtrain_assets.metrics.intervals import from_standard_errors
from mindxtrain_assets.metrics.objectives import objective_of
from mindxtrain_assets.metrics.own_metrics import own_metrics
from mindxtrain_assets.metrics.questions import Question, to_questions
from mindxtrain_assets.metrics.replies import ask
from mindxtrain_assets.metrics.report import CONFUSION, LM_EVAL, MARKS, QUANTIZATION, REPORT, SAMPLES, contenders_in
from mindxtrain_assets.metrics.samples import Reply, Sample, by_field, by_tool, confusion, set_of
from mindxtrain_assets.metrics.scoreboard import Scoreboard
from mindxtrain_assets.metrics.scorer import Scorer
from mindxtrain_assets.metrics.tasks import are_labels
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
        side = list(read_side(job.input(DREAM_CORPUS), "holdout"))
        self.held_out = [row for row in side if row["split"] != GOLDEN]
        self.drawn = draw_prompts(self.held_out, self.settings.holdout.max_prompts)
        drawn = self.drawn + [row for row in side if row["split"] == GOLDEN]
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
        self.job.log(f"{name} model: {len(self.questions)} held-out prompts")
        scorer, own = self._scorer(name), self.encoded[name]
        results = self._tasks(name, scorer) if self.settings.harness.tasks else {}
        replies = ask(scorer, own.encoder, own.questions, self.new_tokens)
        if objective := objective_of(self.method):
            measured = objective(self.method, scorer, own.encoder, self.job.token_limit)
            count = sum(question.split != GOLDEN for question in own.questions)  # The golden ones come last.
            results = harness.merge(results, measured.results(self.drawn, own.questions[:count], replies[:count]))
        return {"replies": replies, "harness": results}

    def _known(self) -> list[Known]:
        trained = set(read_json(self.job.input(PACKED_SHARDS) / shards.INDEX)["row_ids"])
        corpus = self.job.input(DREAM_CORPUS)
        own = (row for row in read_side(corpus, "train") if row["row_id"] in trained)
        return known_in(desirable(chain(own, read_inherited(corpus, self.job.input(DREAM_SNAPSHOT)))))

    def samples(self, replies: dict[str, list[Reply]]) -> list[Sample]:
        """The questions with the models' replies, and those of the baselines."""
        if not self.questions:
            return []
        known, asked = self._known(), self.settings.task
        plain = (each.text for each in chain(known, known_in(desirable(self.held_out))) if is_plain(each))
        plain_task = asked or ("labels" if are_labels(plain) else "text")
        samples = [
            _sample(question, plain_task) | {who: own[number] for who, own in replies.items()}
            for number, question in enumerate(self.questions)
        ]
        add_baselines(samples, self.questions, known)
        return samples

    def notes(self) -> Iterator[str]:
        if not self.questions:
            yield "Hold-out tasks were not measured: no held-out prompt fits the model."
        if self.settings.harness.tasks:
            yield from vllm.notes_on_engine(self.job.recipe, self.execution.device)
        yield from (f"{task} is not scored: {reason}." for task, reason in self.withheld.items())
        if lost := self.set_aside:
            yield f"{len(lost)} held-out rows were not evaluated:{examples(lost)}"


def _sample(question: Question, plain_task: str) -> Sample:
    sample: Sample = {
        key: getattr(question, key) for key in ("id", "prompt_id", "split", "agent", "messages", "references")
    }
    if question.has_tools:
        return sample | {"task": "tools", "reference_calls": question.reference_calls}
    return sample | {"task": "json" if any(map(parse_object, question.references)) else plain_task}


def _write_details(folder: Path, samples: list[Sample], report: dict[str, Any]) -> None:
    """What may hold the text of rows, and so stays out of the summary."""
    contenders = contenders_in(report)
    details = {"fields": {who: by_field(samples, who) for who in contenders}}
    write_json(folder / REPORT, report | details | {"tools": {who: by_tool(samples, who) for who in contenders}})
    write_jsonl(folder / SAMPLES, samples)
    sets = {name: confusion([s for s in samples if set_of(s) == name], "new") for name in ("holdout", GOLDEN)}
    if any(sets.values()):
        write_json(folder / CONFUSION, {"schema_version": "1"} | {name: each for name, each in sets.items() if each})


def run(job: Job[Withheld]) -> Outcome:
    evaluation = Evaluation(job)
    scored = {who: evaluation.score(who) for who in ("base", "new")}
    samples = evaluation.samples({who: own["replies"] for who, own in scored.items()})
    board = Scoreboard(samples, own_metrics(job.recipe.eval, job.cache))
    marks = {who: own["harness"].pop(harness.BY_QUESTION, {}) for who, own in scored.items()}
    if any(marks.values()):
        write_atomic(job.output / MARKS, to_json_line({"schema_version": "1"} | marks))
    results = {who: scored[who]["harness"] if who in scored else {} for who in ("base", "new", "lookup", *board.scores)}
    intervals = {who: board.intervals(who) | from_standard_errors(own) for who, own in results.items()}
    if samples:
        held_out = run_holdout_tasks(scored["new"]["replies"], board.marks["new"], board.is_higher_better)
        results["new"] = harness.merge(harness.plain(held_out), results["new"])
    quantization = job.input(QUANTIZED_MODEL) / QUANTIZATION
    engine = "vllm" if evaluation.uses_vllm else "transformers"
    summary = {
        "prompts": sum(sample["split"] != GOLDEN for sample in samples),
        "prompts_held_out": len({question_id(row, turn) for row in evaluation.held_out for turn in answer_turns(row)}),
        "golden_prompts": sum(sample["split"] == GOLDEN for sample in samples),
        "max_new_tokens": evaluation.new_tokens if samples else None,
        "scores": {who: board.scores.get(who, {}) | harness.summarize(own) for who, own in results.items()},
        "intervals": {who: {name: list(ends) for name, ends in own.items()} for who, own in intervals.items()},
        "against_baselines": board.against_baselines(),
        "tasks_ran_on": engine if evaluation.settings.harness.tasks else None,
        "tasks_withheld": evaluation.withheld,
        "quantized": read_json(quantization) if quantization.exists() else None,
    }
    write_json(job.output / LM_EVAL, {"schema_version": "1", "results": {}} | results["new"])
    _write_details(job.output, samples, {"schema_version": "1"} | summary | {"set_aside": evaluation.set_aside})
    return Outcome(summary, list(evaluation.notes()))
