"""How near answers come to a persona's own words."""

import os
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.pipeline.job import Log

VARIABLE, MODEL = "MINDXTRAIN_VOICE_MODEL", "sentence-transformers/all-MiniLM-L6-v2"


def words(text: str) -> list[str]:
    """In any script."""
    return re.findall(r"(?:[^\W_]|')+", text.lower())


def lexical(one: str, other: str) -> float:
    first, second = set(words(one)), set(words(other))
    return len(first & second) / len(first | second) if first and second else 0.0


class VoiceScorer:
    """Scores answers by their likeness to given texts. Each is embedded once, so that equal ones score equally."""

    def __init__(self, log: Log) -> None:
        self._model: Any = None
        self._vectors: dict[str, Any] = {}
        if (name := os.environ.get(VARIABLE) or MODEL) != "lexical":
            from mindxtrain_assets.pipeline.hub import Hub
            from mindxtrain_assets.stages.curation.semantic import Embedder

            try:
                self._model = Embedder(str(Hub().embedder(name)[0]), "cpu").model
            except InputError as error:
                why = first_line(error).partition(": ")[2]
                if name != MODEL:
                    raise InputError(f"{VARIABLE}: {why}\nName a Sentence Transformers model, or `lexical`.") from None
                log(f"note: comparing words, not meaning: {why}")
        self.method = "lexical" if self._model is None else "sentence-transformers"

    def nearest(self, answer: str, texts: Sequence[str]) -> float:
        if self._model is None or not answer.strip():
            return max(lexical(answer, text) for text in texts)
        if new := [text for text in dict.fromkeys([answer, *texts]) if text not in self._vectors]:
            vectors = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._vectors |= zip(new, vectors, strict=True)
        return max(float(self._vectors[answer] @ self._vectors[text]) for text in texts)

    def report(
        self, inquiries: Sequence[str], before: Sequence[str], after: Sequence[str], baseline: Sequence[str]
    ) -> dict[str, Any]:
        was, now = (fmean(self.nearest(answer, baseline) for answer in answers) for answers in (before, after))
        shift = fmean(0 if old == new else 1 - lexical(old, new) for old, new in zip(before, after, strict=True))
        figures = {"before_voice": was, "after_voice": now, "imprint_delta": now - was, "shift": shift}
        return (
            {"inquiries": list(inquiries), "before": list(before), "after": list(after)}
            | {name: round(value, 4) for name, value in figures.items()}
            | {"method": self.method, "imprinted": now > was and shift > 0}
        )
