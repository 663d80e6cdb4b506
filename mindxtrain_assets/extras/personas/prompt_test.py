"""Scores a system prompt and its examples on the base model, with no training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.extras.personas.lessons import Lesson, read_lessons
from mindxtrain_assets.extras.personas.persona import load_persona
from mindxtrain_assets.extras.personas.script import lessons_of
from mindxtrain_assets.extras.personas.voice import VoiceScorer
from mindxtrain_assets.metrics.judge import Judge
from mindxtrain_assets.model.chat_model import ChatModel
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, load_recipe, parse_overrides
from mindxtrain_assets.release.merging import on_the_cpu

SHOWN = 2
EVALUATORS = ("similarity", "correctness", "pairwise", "guideline")


def _marks(
    case: Lesson, bare: str, answer: str, scorer: VoiceScorer, judge: Judge | None, rules: Sequence[str]
) -> dict[str, Any]:
    before, after = (scorer.nearest(text, [case.answer]) for text in (bare, answer))
    facts = {"question": case.question, "reference": case.answer, "without_prompt": bare, "answer": answer}
    marks: dict[str, float | None] = {"similarity_without_prompt": before, "similarity": after}
    if judge is None:
        return facts | marks | {"pairwise": 0.5 if after == before else float(after > before)}
    kept = [judge.follows(rule, case.question, answer) for rule in rules]
    marks["correctness"] = judge.correctness(case.question, case.answer, answer)
    marks["pairwise"] = judge.prefers(case.question, case.answer, bare, answer)
    marks["guideline"] = fmean(each or 0 for each in kept) if kept and None not in kept else None
    return facts | marks


def prompt_test(
    home: Path,
    log: Log,
    config: str = DEFAULT_RECIPE,
    persona: str = "",
    system: str = "",
    examples: str = "",
    cases: str = "",
    guidelines: list[str] | None = None,
    judge_model: str = "",
    max_new_tokens: int = 48,
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Scores a system prompt and examples on a recipe's base model. `examples` and `cases` are files of rows."""
    model, chosen = load_recipe(config, parse_overrides(overrides or [])).model, load_persona(persona)
    if guidelines and not judge_model:
        raise InputError("A guideline needs a judge. Pass --judge-model.")
    own = lessons_of(chosen, seed_voice=False)
    shown = read_lessons(examples) if examples else [] if system and not persona else own[:SHOWN]
    offered = read_lessons(cases) if cases else own
    asked = [case for case in offered if case.question not in {each.question for each in shown}]
    if not asked:
        raise InputError("There is no case that is not also an example. Give a file of rows with --cases.")
    if cases and len(asked) < len(offered):
        log(f"note: {len(offered) - len(asked)} cases are examples too, and are left out.")
    judge, scorer, system = (
        Judge(judge_model) if judge_model else None,
        VoiceScorer(log),
        system or chosen.system_prompt,
    )
    base = Hub().folder(model, model.revision)
    chat_model = ChatModel(base, None, on_the_cpu(base), model.trust_remote_code)
    head = [{"role": "system", "content": system}, *(turn for each in shown for turn in each.messages[-2:])]
    plain = [replace(case, system="").prompt for case in asked]
    bare, answers = (chat_model.answer([start + each for each in plain], False, max_new_tokens) for start in ([], head))
    marked = [_marks(*each, scorer, judge, guidelines or ()) for each in zip(asked, bare, answers, strict=True)]
    scores = {}
    for name in ("similarity_without_prompt", *EVALUATORS):
        values = [each.get(name) for each in marked]
        scores[name] = None if None in values else round(fmean(value or 0 for value in values), 4)
    for fault in dict.fromkeys(judge.faults if judge else ()):
        log(f"note: a score is not measured: {fault}")
    facts = {"model": model.name, "system_prompt": system, "examples": len(shown), "method": scorer.method}
    return facts | {"judge": judge_model or None, "scores": scores, "cases": marked}
