"""`mindxtrain script`, `imprint`, `imprint-bankml` and `prompt-test`."""

from typing import Annotated, Any

import typer

from mindxtrain_assets.cli.output import (
    AnyConfig,
    AnyGeneration,
    AsJson,
    Config,
    Overrides,
    columns,
    print_json,
    say,
    show,
)
from mindxtrain_assets.core.errors import GateError
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.text import figure

app = typer.Typer()
_VERDICT = ("before_voice", "after_voice", "imprint_delta", "shift", "method", "imprinted")
PersonaOption = Annotated[
    str, typer.Option(help="assistant, codephreak, mentor or a JSON file.  [env: MINDXTRAIN_PERSONA_PATH]")
]
Skills = Annotated[
    list[str] | None,
    typer.Option("--skill", help="software_engineer, platform_architect, bash or solidity. Repeatable."),
]
Questions = Annotated[int, typer.Option("--n", min=1, help="Questions to ask.")]
Paraphrases = Annotated[str, typer.Option(metavar="FILE", help="[default: paraphrases.yaml beside the script]")]
JudgeModel = Annotated[str, typer.Option(help="A model on an OpenAI-compatible server.")]
NewTokens = Annotated[int, typer.Option(min=1, help="The longest answer.")]


@app.command()
def script(
    name: Annotated[str, typer.Argument(help="[default: the persona's]")] = "",
    persona: PersonaOption = "",
    persona_name: Annotated[str, typer.Option(help="In place of the persona's.")] = "",
    system_prompt: Annotated[str, typer.Option(help="In place of the persona's.")] = "",
    voice: Annotated[list[str] | None, typer.Option(help="In place of its voice examples. Repeatable.")] = None,
    exchanges: Annotated[str, typer.Option(metavar="FILE", help="Rows to put first.")] = "",
    skills: Skills = None,
    seed_voice: Annotated[bool, typer.Option(help="A row for each voice example.")] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite another script of that name.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a persona's training script."""
    from mindxtrain_assets.extras.personas.script import script

    made = script(
        home(), say, name, persona, persona_name, system_prompt, voice, exchanges, skills, seed_voice, replace
    )
    print_json(made) if as_json else show(made["path"])


def _conclude(report: dict[str, Any]) -> None:
    for what, each in (
        ("trained questions", report),
        (f"{report['paraphrases']['source']} paraphrases", report["paraphrases"]),
    ):
        say(f"Recall on {what}: {each['before_voice']} before, {each['after_voice']} after.")
    if not report["imprinted"]:
        raise GateError("There is no imprint: the answers did not move toward the script. Train for more epochs.")


@app.command()
def imprint(
    config: AnyConfig = None,
    generation: AnyGeneration = None,
    out: Annotated[str, typer.Option("--out", "-o", help="A folder named runs, or the run's own folder.")] = "",
    n: Questions = 5,
    paraphrases: Paraphrases = "",
    trigger_dream: Annotated[
        bool, typer.Option("--trigger-dream", help="Have mindX dream, whatever the verdict.")
    ] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure recall of a script before and after training. Prints JSON."""
    from mindxtrain_assets.extras.personas.imprint import imprint

    report = imprint(home(), say, config or "", generation or "", out, n, paraphrases, trigger_dream, overrides)
    # mindX reads the last object that holds `imprinted` and no brace, and answers may hold braces.
    print_json(report | {"verdict": {key: report[key] for key in _VERDICT}})
    _conclude(report)


@app.command("imprint-bankml")
def imprint_bankml(
    config: Config,
    before: Annotated[str, typer.Option(help="The base model's tag.")],
    after: Annotated[str, typer.Option(help="The trained model's tag.")],
    n: Questions = 5,
    seed: int = 0,
    num_predict: NewTokens = 48,
    system: Annotated[str, typer.Option(help="[default: each row's own]")] = "",
    base_url: Annotated[str, typer.Option(help="[env: MINDXTRAIN_BANKML_BASE_URL]")] = "",
    paraphrases: Paraphrases = "",
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure recall on two tags that bankml serves. Prints JSON."""
    from mindxtrain_assets.extras.personas.imprint import imprint_bankml

    result = imprint_bankml(
        home(), say, config, before, after, n, seed, num_predict, system, base_url, paraphrases, overrides
    )
    print_json(result)
    say(f"note: {result['note']}")
    _conclude(result["report"])


@app.command("prompt-test")
def prompt_test(
    config: Annotated[str, typer.Argument(help="The recipe whose base model answers.")] = "quickstart",
    persona: PersonaOption = "",
    system: Annotated[str, typer.Option(help="[default: the persona's]")] = "",
    examples: Annotated[str, typer.Option(metavar="FILE", help="Rows to show first.")] = "",
    cases: Annotated[str, typer.Option(metavar="FILE", help="Rows to ask, with their reference answers.")] = "",
    guideline: Annotated[list[str] | None, typer.Option(help="A rule for the judge. Repeatable.")] = None,
    judge_model: JudgeModel = "",
    max_new_tokens: NewTokens = 48,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Score a system prompt and examples on the base model, with no training."""
    from mindxtrain_assets.extras.personas.prompt_test import prompt_test

    result = prompt_test(
        home(), say, config, persona, system, examples, cases, guideline, judge_model, max_new_tokens, overrides
    )
    if as_json:
        return print_json(result)
    show(f"On {len(result['cases'])} cases, after {result['examples']} examples:")
    show(columns([(name.replace("_", " "), figure(value)) for name, value in result["scores"].items()]))
    if not judge_model:
        say("note: correctness and guidelines need --judge-model.")
