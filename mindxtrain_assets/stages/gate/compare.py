"""The gate: both models are scored on the same sets, and each rule gives a finding."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.rows import GOLDEN, Row, desirable, draw_prompts
from mindxtrain_assets.metrics.mei.profiles import RECORD, quality_raw
from mindxtrain_assets.metrics.mei.record import read_record
from mindxtrain_assets.metrics.objectives import objective_of
from mindxtrain_assets.metrics.own_metrics import own_metrics
from mindxtrain_assets.metrics.report import LM_EVAL, MARKS, REPORT, SAMPLES
from mindxtrain_assets.metrics.rewards import reward_files
from mindxtrain_assets.metrics.samples import LOSS, Reply
from mindxtrain_assets.metrics.tasks import METRICS
from mindxtrain_assets.model.engine.architectures import traits_of
from mindxtrain_assets.model.engine.choices import open_choices
from mindxtrain_assets.model.engine.loading import load_config
from mindxtrain_assets.model.engine.plan import read_execution
from mindxtrain_assets.pipeline.job import Job, Outcome
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import LEARNED, MANIFEST, RECORDED
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.record import read_record as read_lineage
from mindxtrain_assets.provenance.record import template_date
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.methods import Full, Method
from mindxtrain_assets.stages.gate import rules
from mindxtrain_assets.stages.gate.benchmarks import Results, benchmark_findings
from mindxtrain_assets.stages.gate.bootstrap import Pair, paired
from mindxtrain_assets.stages.gate.contender import Contender, Costs, Scores
from mindxtrain_assets.stages.gate.efficiency import compare_mei
from mindxtrain_assets.stages.gate.holdouts import current_holdouts
from mindxtrain_assets.stages.gate.judge import Pairing
from mindxtrain_assets.stages.gate.sets import choose, general_text, unseen_permanent
from mindxtrain_assets.stages.gate.tasks import ByPrompt, floor_findings, main_metric, score_replies
from mindxtrain_assets.stages.gate.verdict import Check, Finding, Result, Verdict

DRIFT_STEPS = 3
"""On an lm-eval task, a line of champions may lose this many times the limit of one step against the base model."""
_OF_BASE = ", against the base model"


class Generation:
    """What a finished generation's folder says."""

    def __init__(self, run: Path, base: Path, cache: Path) -> None:
        of = {name: artifact.under(run) for name, artifact in RECORDED.items()}
        self.name, self.pin = run.name, read_pin(of["base_model"])
        self.learned = Learned(**read_json(run / LEARNED))
        self.samples = list(read_jsonl(of["eval_report"] / SAMPLES))
        self.report = read_json(of["eval_report"] / REPORT)
        described, marked = read_json(of["eval_report"] / LM_EVAL), of["eval_report"] / MARKS
        layout = described.get("group_subtasks", {}), described.get("higher_is_better", {})
        marks = read_json(marked) if marked.exists() else {}
        self.results = {
            who: Results(self.report["scores"][who], marks.get(who, {}), *layout) for who in ("base", "new")
        }
        self.mei = read_record(of["mei_score"] / RECORD)
        recipe, planned = load_recipe(of["recipe"]), read_lineage(run, "autotune_plan")
        trusted, execution = recipe.model.trust_remote_code, read_execution(of["autotune_plan"])
        if planned and planned.machine.traits != this_machine().traits:
            execution = open_choices(recipe, this_machine(), traits_of(load_config(base, trusted))).start
        limit = recipe.data.token_limit(self.pin.context_tokens)
        digests = [self.pin.digest, read_json(run / MANIFEST)["blake3"]["checkpoint"]]
        self.model = Contender(base, of["checkpoint"], execution, trusted, limit, cache, digests, template_date(run))

    def replies(self, who: str) -> dict[str, Reply]:
        return {sample["id"]: sample[who] for sample in self.samples}


def _pairs(groups: Iterable[tuple[str, str]], theirs: Costs, ours: Costs) -> list[Pair]:
    """Both sums are divided by the challenger's tokens, so that two tokenizers can be compared."""
    sums: dict[str, Pair] = defaultdict(lambda: (0, 0, 0))
    for group, name in groups:
        if name in theirs and name in ours:
            (rival, _), (own, tokens), before = theirs[name], ours[name], sums[group]
            sums[group] = (before[0] + rival, before[1] + own, before[2] + tokens)
    return list(sums.values())


def _by_prompt(rows: list[Row]) -> list[tuple[str, str]]:
    return [(row["prompt_id"], row["row_id"]) for row in rows]


def _unmeasured(check: Check, what: str, result: Result, reason: str) -> Finding:
    return Finding(check=check, what=what, result=result, reason=f"not measured: {reason}")


def _over(steps: int, limit_pct: float) -> float:
    """A limit that asks for a gain does not grow."""
    return steps * limit_pct if limit_pct < 0 else min(steps, 1) * limit_pct


def _cost(method: Method) -> str:
    return objective.cost if (objective := objective_of(method)) else "answer loss"


def _measure(earlier: Method) -> Method:
    """Answer loss stands in for reward functions whose files are gone."""
    return earlier if all(path.is_file() for path in reward_files(earlier)) else Full(kind="full")


class Contest:
    def __init__(self, job: Job[Pairing]) -> None:
        self.job, self.settings, self.limits = job, job.recipe.gate, job.recipe.eval.regression
        pairing = job.external
        self.own = Generation(pairing.challenger, job.model_dir, job.cache)
        self.rival = Generation(*pairing.champion, job.cache) if pairing.champion else None
        if self.rival and self.rival.pin.digest == self.own.pin.digest:  # Two dtypes would differ by themselves.
            self.rival.model = replace(self.rival.model, execution=self.own.model.execution)
        self.generations = [self.own, self.rival] if self.rival else [self.own]
        seen = {prompt for generation in self.generations for prompt in generation.learned.prompt_ids}
        self.method = job.recipe.train.method
        holdouts = current_holdouts(pairing.held_out_of, set(pairing.tombstones))
        # A row that was learned through another transform has another prompt id there.
        learned = {row for generation in self.generations for row in generation.learned.row_ids}
        seen |= {row["prompt_id"] for each in holdouts.values() for row in each.rows if row["row_id"] in learned}
        self.held_out, most = holdouts.pop(pairing.challenger).rows, self.settings.max_prompts
        by_method = {each.recipe.train.method.takes: each for each in holdouts.values()}
        rivals = by_method.pop(self.method.takes, None)
        self.sets = choose(self.held_out, rivals.rows if rivals else None, seen, self.settings.min_prompts, most)
        self.earlier = [
            (each.recipe.train.method, draw_prompts(unseen_permanent(each.rows, seen), most))
            for each in by_method.values()
        ]
        """The other methods that made the champion, each with its permanent hold-out."""
        for generation in self.generations:
            limits = (each.recipe.data.token_limit(generation.pin.context_tokens) for each in by_method.values())
            generation.model = replace(generation.model, token_limit=max([generation.model.token_limit, *limits]))
        self.swaps = self.sets.swapped() if self.settings.require_prompt_use else {}
        self.paragraphs = general_text(self.limits)
        unseen = [sample for sample in self.own.samples if sample["prompt_id"] not in seen]
        self.samples, self.golden = (
            [each for each in unseen if (each["split"] == GOLDEN) == it] for it in (False, True)
        )
        self.own_metrics = own_metrics(job.recipe.eval, job.cache)
        self.base = replace(self.own.model, checkpoint=None, digests=[self.own.pin.digest])

    def score(self) -> tuple[Scores, Scores]:
        """The champion's scores, then the challenger's. Answers that an evaluation stored are not asked for again."""
        sets, rival = self.sets, self.rival
        compared = list({row["row_id"]: row for row in sets.new + sets.permanent}.values())
        earlier = [(_measure(method), rows) for method, rows in self.earlier]
        judge_by, new_tokens = [(self.method, compared), *earlier], self.own.report["max_new_tokens"]
        imitated = (row for method, rows in earlier if method.imitates for row in rows)
        rows = [*desirable(compared), *imitated, *self.swaps.values()]
        known = self.own.replies("base")
        if rival:
            known = {name: reply for name, reply in rival.replies("new").items() if reply["stopped"]}
        missing = {
            sample["prompt_id"]
            for sample in self.samples + self.golden
            if sample["id"] not in known
            or known[sample["id"]].keys() < sample["new"].keys()  # Its calls were not read.
        }
        to_answer = [row for row in desirable(self.held_out) if row["prompt_id"] in missing]
        self.job.log(f"scoring {rival.name if rival else 'the base model'} and {self.own.name} on {len(rows)} rows")
        champion = rival.model if rival else self.base
        theirs = champion.score(rows, self.paragraphs, to_answer, new_tokens, judge_by)
        theirs.replies = known | theirs.replies
        return theirs, self.own.model.score(rows, self.paragraphs, [], new_tokens, judge_by)

    def _lower_cost(self, theirs: Scores, ours: Scores) -> Finding:
        cost = _cost(self.method)
        what = f"{cost} on new and hold-out prompts" if self.sets.is_pooled else f"{cost} on new prompts"
        if pairs := _pairs(_by_prompt(self.sets.new), theirs.costs[0], ours.costs[0]):
            return rules.improved(what, paired(pairs, self.settings.confidence), self.settings.min_prompts)
        return _unmeasured("answers_are_better", what, "unclear", "no held-out prompt is unseen by both models")

    def main_test(self, theirs: Scores, ours: Scores) -> Iterator[Finding]:
        """The task's metric where there is one, since a model lowers its loss by learning the format alone."""
        settings, pairs = self.settings, {}
        is_by_metric = settings.metric != LOSS and (settings.metric or self.method.imitates)
        if is_by_metric and (chosen := main_metric(self.samples, settings, self.own_metrics)):
            samples, metric = chosen
            pairs = score_replies(samples, theirs.replies, [metric]).get(metric.name, {})
        if not pairs:
            if is_by_metric and settings.metric:
                yield _unmeasured("answers_are_better", settings.metric, "unclear", "it applies to no unseen prompt")
            else:
                yield self._lower_cost(theirs, ours)
            return
        new = [pair for prompt, pair in pairs.items() if prompt not in self.sets.old_prompts]
        is_pooled = len(new) < settings.min_prompts or not self.rival
        what = f"{metric.name} on {'held-out' if is_pooled else 'new'} prompts"
        measured = paired(list(pairs.values()) if is_pooled else new, settings.confidence)
        found, is_tie = rules.task_improved(
            what, measured, settings.min_prompts, metric.higher_is_better, bool(self.rival)
        )
        yield found
        if is_tie:
            yield self._lower_cost(theirs, ours)

    def permanent(self, theirs: Scores, ours: Scores) -> Iterator[Finding]:
        sets, confidence, cost = self.sets, self.settings.confidence, _cost(self.method)
        what = f"{cost} on the permanent hold-out"
        if pairs := _pairs(_by_prompt(sets.permanent), theirs.costs[0], ours.costs[0]):
            yield rules.kept("holdout_is_kept", what, paired(pairs, confidence), self.limits.threshold_pct)
        elif self.job.recipe.data.holdout_share:
            yield _unmeasured("holdout_is_kept", what, "unclear", "it has no prompt that is unseen by both models")
        else:
            yield _unmeasured("holdout_is_kept", what, "skipped", "the recipe has none")

    def earlier_methods(self, theirs: Scores, ours: Scores) -> Iterator[Finding]:
        """What a change of method forgets, in the terms of the method that taught it."""
        for (method, rows), rival, own in zip(self.earlier, theirs.costs[1:], ours.costs[1:], strict=True):
            what = f"{_cost(_measure(method))} on the hold-out of {method.kind}"
            if not (pairs := _pairs(_by_prompt(rows), rival, own)):
                yield _unmeasured("holdout_is_kept", what, "skipped", "it has no prompt that is unseen by both models")
                continue
            measured = paired(pairs, self.settings.confidence)
            found = rules.kept("holdout_is_kept", what, measured, self.limits.threshold_pct)
            # A margin or reward may lie near 0, where any noise is beyond a limit in percent.
            is_noise = found.result == "unclear" and not _measure(method).imitates
            yield found.model_copy(update={"result": "passed"}) if is_noise else found

    def general(self, theirs: Scores, ours: Scores, label: str = "", steps: int = 1) -> Finding:
        pairs = _pairs(((str(n), str(n)) for n in range(len(self.paragraphs))), theirs.losses, ours.losses)
        measured, limit = paired(pairs, self.settings.confidence), _over(steps, self.limits.general_text_pct)
        found = rules.kept("general_text_is_kept", f"loss on general text{label}", measured, limit)
        advice = ". Raise train.kl_to_base" if self.method.imitates and self.method.trained_adapter else ""
        return found.model_copy(update={"reason": found.reason + advice}) if found.blocks else found

    def drift(self, theirs: Scores, ours: Scores, of_champion: Results) -> Iterator[Finding]:
        """Small losses add up, so they are bounded against the base too. Past that bound, no more may be lost."""
        results, base = self.own.results, self.base.score([], self.paragraphs, [], 0)

        def found(scored: Scores, rival: Results, label: str, steps: int) -> list[Finding]:
            limit = _over(steps, self.limits.threshold_pct)
            shared = replace(
                results["base"], scores={name: rival.scores[name] for name in results["base"].scores}, marks=rival.marks
            )
            tasks = benchmark_findings(results["new"], shared, limit, self.settings.confidence, label)
            return [self.general(scored, ours, label, min(steps, 1)), *tasks]

        in_all = found(base, results["base"], _OF_BASE, DRIFT_STEPS)
        in_this_step = found(theirs, of_champion, "", 0)
        for total, step in zip(in_all, in_this_step, strict=True):
            no_worse = {"result": "passed", "reason": "past the limit, but no further than the champion"}
            yield total.model_copy(update=no_worse) if total.blocks and not step.blocks else total

    def prompt_use(self, theirs: Scores, ours: Scores) -> Finding:
        rises: list[Pair] = []
        for name, swap in self.swaps.items():
            if all(key in scored.losses for key in (name, swap["row_id"]) for scored in (theirs, ours)):
                rival, own = (scored.losses[swap["row_id"]][0] - scored.losses[name][0] for scored in (theirs, ours))
                rises.append((rival, own, ours.losses[name][1]))
        if not self.settings.require_prompt_use:
            return _unmeasured("prompts_matter", "use of prompts", "skipped", "gate.require_prompt_use is off")
        if len(rises) < 2:
            return _unmeasured("prompts_matter", "use of prompts", "unclear", "too few prompts to swap")
        against_none = [(0.0, own, tokens) for _, own, tokens in rises]
        return rules.uses_prompts(*(paired(pairs, self.settings.confidence) for pairs in (rises, against_none)))

    def kept_metrics(self, by_prompt: ByPrompt, label: str) -> Iterator[Finding]:
        limits = self.limits
        limit = limits.threshold_pct if limits.holdout_tasks_pct is None else limits.holdout_tasks_pct
        for metric, pairs in by_prompt.items():
            measured = paired(list(pairs.values()), self.settings.confidence)
            yield rules.kept("tasks_are_kept", f"{metric}{label}", measured, limit, METRICS[metric].higher_is_better)

    def tasks(self, by_prompt: ByPrompt, rival: Results, label: str = "") -> Iterator[Finding]:
        yield from self.kept_metrics(by_prompt, label)
        if not by_prompt:
            yield _unmeasured("tasks_are_kept", f"hold-out tasks{label}", "unclear", "no unseen prompt was answered")
        yield from benchmark_findings(
            self.own.results["new"], rival, self.limits.threshold_pct, self.settings.confidence, label
        )

    def findings(self) -> Iterator[Finding]:
        if unknown := [generation.name for generation in self.generations if not generation.learned.is_known]:
            reason = f"{unknown[0]} was imported, and may have trained on any prompt"
            yield _unmeasured("answers_are_better", "answer loss", "unclear", reason)
            return
        own, rival, of_base = self.own, self.rival, self.own.results["base"]
        theirs, ours = self.score()
        by_prompt = score_replies(self.samples, theirs.replies)
        yield from self.main_test(theirs, ours)
        yield from floor_findings(
            self.settings.floors, own.report["scores"]["new"], own.results["new"].is_higher_better
        )
        yield from self.permanent(theirs, ours)
        yield from self.earlier_methods(theirs, ours)
        yield self.general(theirs, ours)
        yield from self.tasks(by_prompt, of_champion := rival.results["new"].or_else(of_base) if rival else of_base)
        yield from self.kept_metrics(score_replies(self.golden, theirs.replies), " on eval.golden")
        for task, reason in own.report.get("tasks_withheld", {}).items():
            is_meant = self.job.recipe.data.eval_overlap == "keep"
            yield _unmeasured("tasks_are_kept", task, "skipped" if is_meant else "unclear", reason)
        yield self.prompt_use(theirs, ours)
        base_mei = own.mei.model_copy(update={"quality_raw": quality_raw(self.job.recipe.mei, dict(of_base.scores))})
        same_shape = not rival or rival.pin.digest == own.pin.digest
        yield compare_mei(own.mei, rival.mei if rival else base_mei, same_shape, by_prompt, self.settings.confidence)
        if rival and self.limits.baseline == self.job.recipe.model.name:
            yield self.general(self.base.score([], self.paragraphs, [], 0), ours, _OF_BASE)
            yield from self.tasks(score_replies(self.samples, own.replies("base")), of_base, _OF_BASE)
        elif rival:
            yield from self.drift(theirs, ours, of_champion)


def run(job: Job[Pairing]) -> Outcome:
    start, contest = time.perf_counter(), Contest(job)
    findings = tuple(contest.findings())
    verdict = Verdict(
        generation=contest.own.name,
        champion=contest.rival.name if contest.rival else None,
        at=timestamp(),
        seconds=round(time.perf_counter() - start, 1),
        confidence=job.recipe.gate.confidence,
        prompts_excluded=contest.sets.excluded,
        findings=findings,
    )
    return Outcome(verdict.model_dump(mode="json"))
