"""From a measured difference to a finding."""

from mindxtrain_assets.stages.gate.verdict import Check, Difference, Finding, Result

# Shuffled training leaves a model some of the base's habit of copying from its prompt, but far from half.
LEAST_PROMPT_USE = 0.5
_TOO_LITTLE = "its answers depend on their prompts under half as much as the champion's"


def improved(what: str, loss: Difference, min_prompts: int) -> Finding:
    assert loss.interval and loss.prompts
    low, high = loss.interval
    result: Result
    if loss.prompts < min_prompts:
        result, reason = "unclear", f"on too few prompts; gate.min_prompts is {min_prompts}"
    elif high < 0:
        result, reason = "passed", "lower beyond chance"
    elif low > 0:
        result, reason = "failed", "higher beyond chance"
    else:
        result, reason = "unclear", "within chance"
    return Finding(check="answers_are_better", what=what, result=result, reason=reason, difference=loss)


def task_improved(
    what: str, measured: Difference, min_prompts: int, higher_is_better: bool, may_tie: bool
) -> tuple[Finding, bool]:
    """Also says whether the loss must decide, which it may only where the metric is no worse and something is right."""
    assert measured.interval and measured.prompts
    sign = 1 if higher_is_better else -1
    least, most = sorted(sign * end for end in measured.interval)
    result: Result = "unclear"
    is_tie = False
    if measured.prompts < min_prompts:
        reason = f"on too few prompts; gate.min_prompts is {min_prompts}, and eval.holdout.max_prompts caps them"
    elif least > 0:
        result, reason = "passed", "better beyond chance"
    elif most < 0:
        result, reason = "failed", "worse beyond chance"
    elif higher_is_better and not measured.challenger:
        reason = "no answer is right"
    elif is_tie := may_tie and sign * (measured.challenger - measured.champion) >= -1e-12:
        result, reason = "passed", "no worse, and within chance, so the loss decides"
    else:
        reason = "not better beyond chance"
    return Finding(check="answers_are_better", what=what, result=result, reason=reason, difference=measured), is_tie


def kept(check: Check, what: str, measured: Difference, limit_pct: float, higher_is_better: bool = False) -> Finding:
    """A drop beyond the limit always blocks. It makes the challenger worse, unless it may be chance."""
    sign = 1 if higher_is_better else -1
    gain = sign * (measured.challenger - measured.champion)
    result: Result = "passed"
    share = f" by {abs(gain / measured.champion):.1%}" if measured.champion else ""
    change = "unchanged" if abs(gain) < 1e-12 else f"{'better' if gain > 0 else 'worse'}{share}"
    asked = f"it may be {abs(limit_pct):g}% worse" if limit_pct < 0 else "it may be no worse"
    asked = f"it must be {limit_pct:g}% better" if limit_pct > 0 else asked
    reason = f"{change}, and {asked}" if gain < -1e-12 or limit_pct > 0 else change
    if gain < limit_pct / 100 * abs(measured.champion) - 1e-12:
        may_be_chance = measured.interval and max(sign * end for end in measured.interval) >= 0
        result = "unclear" if may_be_chance else "failed"
        reason = f"{change}, which is past the limit: {asked}" + (". That may be chance" if may_be_chance else "")
    return Finding(check=check, what=what, result=result, reason=reason, difference=measured)


def uses_prompts(both: Difference, own: Difference) -> Finding:
    """`both` is what each model's loss rises by after another prompt; `own` is the challenger's rise against none."""
    assert own.interval and both.interval
    result: Result = "passed"
    reason, advice = "answers depend on their prompts", "Check that the rows' answers belong to their prompts"
    if own.interval[0] <= 0:
        result, reason = "unclear", f"no sign that answers depend on prompts. {advice}"
    if both.challenger < LEAST_PROMPT_USE * both.champion and both.champion > 0:
        result, reason = "failed" if both.interval[1] < 0 else "unclear", f"{_TOO_LITTLE}. {advice}"
    what = "rise in loss after another prompt"
    return Finding(check="prompts_matter", what=what, result=result, reason=reason, difference=both)
