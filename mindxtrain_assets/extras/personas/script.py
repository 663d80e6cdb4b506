"""A script: the rows that teach a persona, with the paraphrases that test it beside them."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import to_json_line, write_atomic
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.extras.personas.lessons import PARAPHRASES, Lesson, read_lessons
from mindxtrain_assets.extras.personas.persona import Exchange, Persona, load_persona, with_skills
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.recipe.types import Count

_BY_ROWS = ((8, 24, 1), (32, 16, 1), (128, 8, 1), (512, 4, 2))


class Params(Frozen):
    epochs: Count
    grad_accum: Count
    per_device: Count = 1


def params_for(rows: int) -> Params:
    epochs, grad_accum = next(((epochs, accum) for most, epochs, accum in _BY_ROWS if rows <= most), (2, 4))
    return Params(epochs=epochs, grad_accum=grad_accum)


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60] or "actor"


def lessons_of(persona: Persona, seed_voice: bool = True) -> list[Lesson]:
    spoken = [(f"Say something as {persona.name}.", text) for text in persona.voice_examples if seed_voice]
    pairs = [(each.user, each.assistant) for each in persona.exchanges] + spoken
    return [Lesson(persona.system_prompt, *pair) for pair in dict.fromkeys(pairs)]


def write_script(home: Path, name: str, persona: Persona, seed_voice: bool = True, replace: bool = False) -> Path:
    if not (lessons := lessons_of(persona, seed_voice)):
        raise InputError(f"The script of {persona.name} has no row. Give it exchanges, voice examples or a --skill.")
    folder = Path(os.environ.get("MINDXTRAIN_DATASETS_DIR") or home / "datasets").expanduser() / slug(name)
    path, text = folder / "script.jsonl", "".join(to_json_line({"messages": each.messages}) for each in lessons)
    if path.exists() and path.read_bytes() != text.encode() and not replace:
        raise InputError(f"{path} holds another script. Choose another name, or pass --replace to `script`.")
    write_atomic(path, text)
    reworded = {each.user: list(each.paraphrases) for each in persona.exchanges if each.paraphrases}
    if reworded and (replace or not (folder / PARAPHRASES).exists()):
        write_atomic(folder / PARAPHRASES, yaml.safe_dump(reworded, allow_unicode=True, sort_keys=False))
    return path.absolute()


def script(
    home: Path,
    log: Log,
    name: str = "",
    persona: str = "",
    persona_name: str = "",
    system_prompt: str = "",
    voice_examples: list[str] | None = None,
    exchanges: str = "",
    skills: list[str] | None = None,
    seed_voice: bool = True,
    replace: bool = False,
) -> dict[str, Any]:
    """Writes a persona's training script. `exchanges` is a file of rows, which come first."""
    chosen = load_persona(persona)
    given = [Exchange(user=e.question, assistant=e.answer) for e in (read_lessons(exchanges) if exchanges else ())]
    chosen = Persona(
        name=persona_name or chosen.name,
        system_prompt=system_prompt or chosen.system_prompt,
        voice_examples=tuple(filter(None, voice_examples or chosen.voice_examples)),
        exchanges=(*given, *chosen.exchanges),
    )
    chosen = with_skills(chosen, skills or ())
    path, rows = write_script(home, name or chosen.name, chosen, seed_voice, replace), lessons_of(chosen, seed_voice)
    log(f"wrote {len(rows)} rows")
    facts = {"name": path.parent.name, "path": str(path), "rows": len(rows), "persona_name": chosen.name}
    return facts | {"skills": list(skills or ()), "train_params": params_for(len(rows)).model_dump()}
