"""Recall before and after training: on the script's own questions, and apart from those on unseen paraphrases."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients import http, mindx
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.extras.personas.lessons import Lesson, inquiries, lessons_at, reworded, written_paraphrases
from mindxtrain_assets.extras.personas.voice import VoiceScorer
from mindxtrain_assets.model.chat_model import ChatModel
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.provenance.record import read_record
from mindxtrain_assets.release.candidate import ReleaseCandidate, at, locate
from mindxtrain_assets.release.merging import on_the_cpu

NEW_TOKENS = 48
_DECODING = {"repetition_penalty": 1.3, "no_repeat_ngram_size": 3}
_BANKML = "MINDXTRAIN_BANKML"

Ask = Callable[[Sequence[Lesson], bool], list[str]]
"""Answers with the training, or without it."""


def _compare(
    ask: Ask, lessons: list[Lesson], most: int, written: Mapping[str, Sequence[str]], log: Log
) -> dict[str, Any]:
    if most < 1:
        raise InputError("n is the number of questions. Use 1 or more.")
    scorer, asked, baseline = (
        VoiceScorer(log),
        inquiries(lessons, most),
        list(dict.fromkeys(each.answer for each in lessons)),
    )
    unseen, source = reworded(asked, lessons, written)
    log(f"asking {len(asked)} questions and {len(unseen)} paraphrases, before and after")
    own, other = (
        scorer.report([each.question for each in some], ask(some, False), ask(some, True), baseline)
        | {"references": [each.answer for each in some]}
        for some in (asked, unseen)
    )
    return own | {"paraphrases": other | {"source": source}}


def _corpus(folder: Path) -> Path | None:
    return folder / "corpus" if read_record(folder, "dream_corpus") and (folder / "corpus").is_dir() else None


def recall(
    candidate: ReleaseCandidate, most: int, log: Log, new_tokens: int = NEW_TOKENS, paraphrases: str = ""
) -> dict[str, Any]:
    data, trusted = candidate.recipe.data, candidate.recipe.model.trust_remote_code
    lessons, written = lessons_at(data, _corpus(candidate.folder), log), written_paraphrases(data, paraphrases)
    chat_model = ChatModel(candidate.base, candidate.checkpoint, on_the_cpu(candidate.base), trusted)

    def ask(some: Sequence[Lesson], is_trained: bool) -> list[str]:
        return chat_model.answer([each.prompt for each in some], is_trained, new_tokens, **_DECODING)

    return _compare(ask, lessons, most, written, log)


def _trigger_dream(log: Log) -> dict[str, str | None]:
    if not (address := os.environ.get(mindx.ADDRESS)):
        log(f"note: no dream was triggered. Set {mindx.ADDRESS}.")
        return {"mode": "skipped", "target": None}
    try:
        return {"mode": "http", "target": redact(mindx.start_dream(address))}
    except http.ServiceError as error:
        log(f"note: mindX did not confirm the dream: {error}.")
        return {"mode": "failed", "target": None}


def imprint(
    home: Path,
    log: Log,
    config: str = "",
    generation: str = "",
    out: str = "",
    n: int = 5,
    paraphrases: str = "",
    trigger_dream: bool = False,
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Measures how much of its script a generation recalls, under the system prompt that it trained with."""
    folder, recipe = locate(home, config or None, generation or None, overrides)
    if out:
        folder = Path(out, folder.name) if Path(out).name == "runs" else Path(out)
    report = recall(at(home, folder / "checkpoint", recipe), n, log, paraphrases=paraphrases)
    return report | ({"dream": _trigger_dream(log)} if trigger_dream else {})


def imprint_bankml(
    home: Path,
    log: Log,
    config: str,
    before: str,
    after: str,
    n: int = 5,
    seed: int = 0,
    num_predict: int = NEW_TOKENS,
    system: str = "",
    base_url: str = "",
    paraphrases: str = "",
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Measures recall on two tags that bankml serves, and keeps each answer's receipt."""
    folder, recipe = locate(home, config, None, overrides)
    given = base_url or os.environ.get(f"{_BANKML}_BASE_URL") or http.LOCAL_SERVERS["bankml"]
    url, key = http.address_from("The address of bankml", given), http.secret_from(f"{_BANKML}_API_KEY")
    receipts: dict[str, list[Any]] = {"before": [], "after": []}

    def ask(some: Sequence[Lesson], is_trained: bool) -> list[str]:
        side, tag = ("after", after) if is_trained else ("before", before)
        body = {"model": tag, "temperature": 0, "seed": seed, "max_tokens": num_predict}
        prompts = (replace(each, system=system or each.system).prompt for each in some)
        try:
            replies = [http.chat(url, body | {"messages": prompt}, key) for prompt in prompts]
        except http.ServiceError as error:
            raise http.ServiceError(
                f"bankml gave no answer for {tag}: {error}. Check the tag and --base-url."
            ) from None
        receipts[side] += (reply.get("bankml_receipt") for _, reply in replies)
        return [text for text, _ in replies]

    lessons = lessons_at(recipe.data, _corpus(folder), log)
    report = _compare(ask, lessons, n, written_paraphrases(recipe.data, paraphrases), log)
    for each in (report, report["paraphrases"]):
        each["method"] += "/bankml-greedy"
    note = "bankml decodes without repetition penalties, so these scores do not compare with those of `imprint`."
    return {"report": report, "note": note, "receipts": receipts}
