"""The proof loop: script, training, probes, classroom, boardroom, and feedback for the next run."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.hashing import digest_file, digest_json
from mindxtrain_assets.core.models import build
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.extras.governance.bodies import Ballot, convene
from mindxtrain_assets.extras.governance.classroom import examine, in_words
from mindxtrain_assets.extras.personas.imprint import recall
from mindxtrain_assets.extras.personas.persona import Persona, load_persona
from mindxtrain_assets.extras.personas.script import Params, lessons_of, params_for, slug, write_script
from mindxtrain_assets.extras.proof.feedback import Feedback, add_feedback, last_feedback
from mindxtrain_assets.extras.proof.review import record
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.recipe.governance import Boardroom, Classroom
from mindxtrain_assets.recipe.load import load_recipe, parse_overrides
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.types import check_generation_name
from mindxtrain_assets.release.candidate import at

RECIPE = "mindx_persona_imprint_local"


def _recipe(name: str, script: Path, params: Params, base_model: str, overrides: list[str]) -> Recipe:
    changes: dict[str, Any] = {
        "meta.run_name": name,
        "data.path": str(script),
        "hardware": {"gpus": 0},
        "incremental.start": "base",
        "train.schedule.epochs": params.epochs,
        "train.batch": {"per_device": params.per_device, "grad_accum": params.grad_accum},
        "train.cpu_throttle": {},
        "train.logging_steps": 16,
    }
    return load_recipe(
        RECIPE, changes | ({"model.name": base_model} if base_model else {}) | parse_overrides(overrides)
    )


def _decision(board: Boardroom, persona: Persona, taught: dict[str, Any]) -> dict[str, Any]:
    motion = f"Accept the model as {persona.name}. {in_words(taught)}"
    if board.model and taught["passed"]:
        return convene(board, motion)
    vote: Any = "approve" if taught["passed"] else "reject"
    reason = "No model was asked; this is the classroom's result."
    return convene(
        board, motion, [Ballot(id=m.id, role=m.role, model=None, vote=vote, reason=reason) for m in board.seats]
    )


def run_proof(
    make: Callable[[Recipe], object],
    home: Path,
    log: Log,
    persona: str,
    skills: list[str],
    base_model: str,
    board_preset: str,
    board_model: str,
    max_new_tokens: int,
    run_id: str,
    overrides: list[str],
) -> dict[str, Any]:
    """`make` takes a recipe to its manifest."""
    board = build(Boardroom, {"preset": board_preset, "model": board_model or None}, "The board is wrong", 2)
    chosen = load_persona(persona, skills)
    name = check_generation_name(run_id or f"proof-{slug(chosen.name)}-{datetime.now(UTC):%Y%m%d-%H%M%S}")
    script = write_script(home, f"{slug(chosen.name)[:40]}-{digest_json(chosen.model_dump())[:8]}", chosen)
    rows, digest, run = len(lessons_of(chosen)), digest_file(script), RunFolder(home, name)
    earlier = last_feedback(home, digest)
    recipe = _recipe(name, script, earlier.next_params if earlier else params_for(rows), base_model, overrides)
    params = Params(epochs=recipe.train.schedule.epochs, **recipe.train.batch.model_dump())
    log(f"dataset: {rows} rows in {script}")
    log(f"params: {params}{f', from the feedback of {earlier.run_id}' if earlier else ''}")
    make(recipe)
    report = recall(at(home, run.of("checkpoint")), Classroom().inquiries, log, max_new_tokens)
    log(f"classroom: {in_words(taught := examine(Classroom(), report))}")
    decision = _decision(board, chosen, taught)
    entry = record(home, name, {"classroom": taught, "boardroom": decision}, log, manifest=run.manifest_digest)
    feedback = Feedback(
        timestamp=timestamp(),
        run_id=name,
        script=digest,
        params=params,
        classroom_score=taught["imprint_delta"],
        passed=taught["passed"],
        boardroom_outcome=decision["outcome"],
    )
    if is_trained := not recipe.train.import_checkpoint:
        add_feedback(home, feedback)
    return {
        "run_id": name,
        "dataset_path": str(script),
        "rows": rows,
        "train_params": params.model_dump(),
        "classroom": taught,
        "boardroom_outcome": decision["outcome"],
        "boardroom_rationale": decision["rationale"],
        "passed": not entry.details["objections"],
        "next_params": (feedback.next_params if is_trained else params).model_dump(),
    }
