"""What each profile measures, and where its quality figures come from."""

from collections.abc import Mapping
from statistics import fmean

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.metrics.mei.formula import LOCAL
from mindxtrain_assets.metrics.tasks import TASKS
from mindxtrain_assets.recipe.measure import STANDARD_TIERS, Mei

RECORD, SCORE = "record.json", "score.json"

# MEI evaluation: the lm-eval figures that give it, first choice first.
_FROM_HARNESS = {
    "ifeval_strict_prompt": (
        "ifeval/prompt_level_strict_acc",
        "leaderboard_ifeval/prompt_level_strict_acc",
    ),
    "gpqa_diamond": (
        "gpqa_diamond_zeroshot/acc",
        "gpqa_diamond_n_shot/acc",
        "leaderboard_gpqa_diamond/acc_norm",
    ),
    "mmlu_pro": ("mmlu_pro/exact_match,custom-extract", "leaderboard_mmlu_pro/acc"),
}


def tiers_to_measure(settings: Mei, context: int | None) -> list[int]:
    wanted = sorted(set(STANDARD_TIERS if settings.profile == "standard" else settings.context_tiers))
    fitting = [tier for tier in wanted if context is None or tier <= context]
    if settings.profile == "standard" and fitting != wanted:
        raise InputError(
            f"mei.profile: standard measures a context of {wanted[-1]} tokens, and the model takes {context}. "
            "Use mei.profile=local."
        )
    if not fitting:
        raise InputError(f"mei.context_tiers: none fits the model's {context} tokens. List a smaller tier.")
    if context and settings.new_tokens >= context:
        raise InputError(f"mei.new_tokens: must be below the model's {context} tokens.")
    return fitting


def quality_raw(settings: Mei, scores: Mapping[str, float]) -> dict[str, float]:
    if settings.profile == "standard":
        measured = {name: scores[key] for name, keys in _FROM_HARNESS.items() for key in keys[::-1] if key in scores}
        return {str(name): value for name, value in settings.quality_raw.items()} | measured
    raw = {}
    for metric in (name for _, pool in LOCAL.values() for name in pool):
        keys = (f"holdout_{task}/{metric}" for task in TASKS)
        if values := [scores[key] for key in keys if key in scores]:
            raw[metric] = fmean(values)
    return raw
