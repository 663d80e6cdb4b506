"""The built-in editors. Both change a flat TOML file, and follow from the seed and the earlier attempts alone."""

import json
import random
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json
from mindxtrain_assets.core.text import decode
from mindxtrain_assets.extras.research.attempts import Attempt
from mindxtrain_assets.extras.research.contract import Contract, Range, Scalar, read_toml

STEP, RANDOM_TRIALS, DRAWS = 1.5, 4, 50


def read_flat(path: Path) -> dict[str, Scalar]:
    values = read_toml(path)
    for key, value in values.items():
        if not isinstance(value, bool | int | float | str) or value in (float("inf"), float("-inf")) or value != value:
            raise InputError(
                f"{path}: {key} is no number, string or boolean. The built-in editors take flat TOML alone, with "
                "dotted keys in quotes. Flatten it, or name a command as editor."
            )
    return values


def as_toml(key: str, value: Scalar) -> str:
    name = key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)
    return f"{name} = {to_json(value)}".replace("\x7f", "\\u007f")


def _rewrite(path: Path, values: Mapping[str, Scalar]) -> None:
    """Only the lines whose values change, so that the diff shows no more."""
    old, lines = read_flat(path), decode(path.read_bytes(), str(path)).split("\n")
    for number, line in enumerate(lines):
        with suppress(tomllib.TOMLDecodeError):
            for key in tomllib.loads(line + "\n").keys() & old.keys():
                lines[number] = line if old[key] == values[key] else as_toml(key, values[key])
    if tomllib.loads(text := "\n".join(lines)) != values:
        raise InputError(f"{path}: a value to be edited spans several lines. Put it on one.")
    path.write_bytes(text.encode())


def _nudged(value: Scalar, allowed: Range | Sequence[Scalar] | None, rng: random.Random) -> Scalar:
    if isinstance(allowed, Sequence):
        return rng.choice(allowed)
    if isinstance(value, bool | str):
        return value if isinstance(value, str) else not value
    direction = rng.choice((-1, 1))
    moved = float(f"{value * STEP**direction:.6g}") if value else float(direction)
    if isinstance(value, int):
        moved = round(moved) if round(moved) != value else value + direction
    return min(max(moved, allowed.low), allowed.high) if allowed else moved


def _nudge(contract: Contract, now: dict[str, Scalar], earlier: Sequence[Attempt]) -> dict[str, Scalar]:
    """One key at a time, to a setting that has not been tried if it finds one."""
    rng, tried, proposal = random.Random(f"{contract.seed}/{len(earlier)}"), [e.settings for e in earlier], now
    for key in rng.choices(sorted(contract.space or now), k=DRAWS):
        if (proposal := now | {key: _nudged(now[key], contract.space.get(key), rng)}) not in tried:
            break
    return proposal


def _suggest(contract: Contract, now: dict[str, Scalar], earlier: Sequence[Attempt]) -> dict[str, Scalar]:
    """The study is rebuilt from the ledger each time, so a resumed search has lost nothing."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def distribution(allowed: Any) -> Any:
        if not isinstance(allowed, Range):
            return CategoricalDistribution(allowed)
        kind: Any = IntDistribution if allowed.is_whole else FloatDistribution
        return kind(allowed.low, allowed.high, log=allowed.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {key: distribution(allowed) for key, allowed in contract.space.items()}
    sampler = optuna.samplers.TPESampler(seed=contract.seed + len(earlier), n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(direction="minimize" if contract.goal == "min" else "maximize", sampler=sampler)
    for each in earlier:
        with suppress(ValueError, KeyError):  # It was not measured, or it is a baseline outside the space.
            params = {key: each.settings[key] for key in space}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=each.metric))
    suggested = study.ask(space).params
    for key, allowed in contract.space.items():
        if isinstance(allowed, Range) and not allowed.is_whole:
            suggested[key] = min(max(float(f"{suggested[key]:.4g}"), allowed.low), allowed.high)
    return now | suggested


def check_editable(contract: Contract, path: Path) -> None:
    values = read_flat(path)
    if missing := sorted(contract.space.keys() - values.keys()):
        raise InputError(f"{contract.editable} has no {missing[0]}, which [space] names. Give it a starting value.")
    if not contract.space and all(isinstance(value, str) for value in values.values()):
        raise InputError(
            f"{contract.editable} has no number or boolean to change. Add one, or list choices in [space]."
        )


def edit(contract: Contract, path: Path, earlier: Sequence[Attempt]) -> None:
    _rewrite(path, (_suggest if contract.editor == "optuna" else _nudge)(contract, read_flat(path), earlier))
