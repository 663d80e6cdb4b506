"""What each figure means, on which scale, and which way is better. Whatever shows figures shows this beside them."""

import re
from collections.abc import Iterable

_SHARE, _LOSS = "0 to 1", "nats a token, from 0"
_HIGHER, _LOWER = "higher", "lower"
FIGURES = {
    "rise_in_loss": (_LOSS, _HIGHER, "how much less likely an answer becomes after another row's prompt"),
    "general_text": (_LOSS, _LOWER, "the loss on English prose that has nothing to do with the rows"),
    "answer_loss": (_LOSS, _LOWER, "how surprised the model is by the reference answers"),
    "valid_json": (_SHARE, _HIGHER, "the share of answers that are a JSON object with the reference's keys"),
    "field_accuracy": (_SHARE, _HIGHER, "the share of JSON fields that equal the reference's"),
    "clean_stop": (_SHARE, _HIGHER, "the share of answers that the model ends by itself"),
    "text_similarity": (_SHARE, _HIGHER, "how many of an answer's words match the reference's, in order"),
    "macro_f1": (_SHARE, _HIGHER, "F1 as a mean over the labels, so that a rare label counts as much as a common one"),
    "macro_right_tool": (_SHARE, _HIGHER, "right_tool as a mean over the tools"),
    "right_tool": (_SHARE, _HIGHER, "the share of turns that call exactly the reference's tools"),
    "right_arguments": (_SHARE, _HIGHER, "the share of turns whose tools and arguments all equal the reference's"),
    "needless_call": (_SHARE, _LOWER, "the share of turns that call a tool where the reference calls none"),
    "judge": (_SHARE, _HIGHER, "the mean grade that the judge model gives"),
    "margin": ("nats, around 0", _HIGHER, "how far training has favoured the chosen answers over the rejected ones"),
    "reward": ("that of the reward functions", _HIGHER, "the mean reward of the model's answers"),
    "accuracy": (_SHARE, _HIGHER, "the share of answers that are right"),
    "acc": (_SHARE, _HIGHER, "the share of an lm-eval task's questions that are answered right"),
    "exact_match": (_SHARE, _HIGHER, "the share of an lm-eval task's answers that equal the reference"),
    "mei": (_SHARE, _HIGHER, "the mindX Efficiency Index: a weighted geometric mean of quality, speed, memory, energy"),
}  # fmt: skip
HEADER = ["figure", "scale", "better is", "meaning"]
_OWN = ("its own", "as it declares", "a metric of the recipe's own, or of an lm-eval task")


def _term(name: str) -> str | None:
    spelled = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    return next((term for term in FIGURES if f"_{term}_" in f"_{spelled}_"), None)


def explained(names: Iterable[str]) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each distinct figure among the names of scores or findings."""
    terms = dict.fromkeys(_term(name) or name for name in names if _term(name) or "/" in name)
    return HEADER, [[term, *FIGURES.get(term, _OWN)] for term in terms]
