"""`mindxtrain classroom`, `boardroom` and `prove`. Each exits 4 when the answer is no."""

from typing import Annotated, Any, Literal

import typer

from mindxtrain_assets.cli.output import AsJson, Overrides, print_json, say, show
from mindxtrain_assets.cli.personas import NewTokens, PersonaOption, Skills
from mindxtrain_assets.core.home import home

app = typer.Typer()
Preset = Literal["classic_triad", "full_board", "devils_court", "peer_review"]


def _conclude(result: dict[str, Any], as_json: bool, lines: list[str]) -> None:
    print_json(result) if as_json else show("\n".join([*lines, "Passed." if result["passed"] else "Not passed."]))
    if not result["passed"]:
        raise typer.Exit(4)


@app.command()
def classroom(
    generation: Annotated[str, typer.Argument(help="[default: the champion]")] = "",
    inquiries: Annotated[int, typer.Option(min=1)] = 4,
    min_delta: Annotated[float, typer.Option(help="The least rise in recall.")] = 0.0,
    judge_model: Annotated[str, typer.Option(help="Or `none`.  [default: the chat backend's, if it answers]")] = "",
    as_json: AsJson = False,
) -> None:
    """Examine whether a generation took on the rows it trained on."""
    from mindxtrain_assets.extras.governance.classroom import in_words
    from mindxtrain_assets.extras.proof.review import classroom

    result = classroom(home(), say, generation, inquiries, min_delta, judge_model)
    _conclude(result, as_json, [in_words(result), *result["notes"]])


@app.command()
def boardroom(
    motion: Annotated[str, typer.Argument(help="What is to be decided.")],
    preset: Preset = "classic_triad",
    model: Annotated[str, typer.Option(help="[env: MINDXTRAIN_CHAT_MODEL]")] = "",
    quorum: float = 0.5,
    dojo: Annotated[int, typer.Option(metavar="JUDGES", help="Have a dojo settle a dispute.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Put a motion to a board of models. Every ballot goes in the ledger."""
    from mindxtrain_assets.extras.proof.review import boardroom

    result = boardroom(home(), say, motion, preset, model, quorum, dojo)
    board, appeal = result["boardroom"], result.get("dojo")
    lines = [f"Boardroom: {board['outcome']}, {board['rationale']}", *([f"Dojo: {appeal['winner']}"] if appeal else [])]
    _conclude(result, as_json, lines)


@app.command()
def prove(
    persona: PersonaOption = "",
    skills: Skills = None,
    base_model: Annotated[str, typer.Option(help="[default: HuggingFaceTB/SmolLM2-135M]")] = "",
    board_preset: Preset = "classic_triad",
    board_model: Annotated[str, typer.Option(help="Without one, the board votes the classroom's result.")] = "",
    max_new_tokens: NewTokens = 48,
    run_id: Annotated[str, typer.Option("--run-id", "--name", help="[default: proof-PERSONA-TIME]")] = "",
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Teach a persona to a small model, and prove that it took."""
    from mindxtrain_assets.extras.governance.classroom import in_words
    from mindxtrain_assets.graph.extra_jobs import prove

    result = prove(
        home(), say, persona, skills, base_model, board_preset, board_model, max_new_tokens, run_id, overrides
    )
    taught, lines = result["classroom"], [f"Generation {result['run_id']}: {result['rows']} rows"]
    for each in (taught, taught["paraphrases"]):
        lines += [
            "",
            each["inquiries"][0],
            *(f"  {side:<7}{' '.join(each[side][0].split())}" for side in ("before", "after")),
        ]
    lines += ["", in_words(taught), *taught["notes"]]
    _conclude(result, as_json, [*lines, f"Boardroom: {result['boardroom_outcome']}, {result['boardroom_rationale']}"])
