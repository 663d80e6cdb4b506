"""`mindxtrain status`, `promote`, `rollback` and `gc`."""

from typing import Annotated

import typer

from mindxtrain_assets.cli.opening import for_questions
from mindxtrain_assets.cli.output import AsJson, Generation, Reason, columns, print_json, say, show
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home

app = typer.Typer()


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show each project's champion and every generation, and check the ledger."""
    from mindxtrain_assets.registry.status import champions_in_words, status, status_table

    with for_questions(home()) as untrusted:
        facts = status(home())
    facts["problems"] += untrusted
    if as_json:
        print_json(facts)
    else:
        show(f"Champion: {champions_in_words(facts)}")
        show(columns(status_table(facts), left=3) if facts["generations"] else "No generation yet.")
        for each in facts["served"]:
            show(f"Served: {each['generation'] or 'the base model'} as {each['model']} on {each['place']}")
        show(f"Ledger: {facts['ledger']['entries']} entries, {len(facts['tombstones'])} tombstones")
        for note in facts["notes"]:
            show(note)
    for problem in facts["problems"]:
        say(f"error: {problem}")
    if facts["problems"]:
        raise typer.Exit(2 if facts["ledger"]["intact"] else 4)


@app.command()
def promote(
    generation: Generation,
    force: Annotated[bool, typer.Option("--force", help="Whatever the verdict. The ledger records it.")] = False,
    canary: Annotated[
        float, typer.Option(metavar="SHARE", min=0, max=0.9, help="Only try it, on this share of the gateway's users.")
    ] = 0.0,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Compare a generation with the champion, and make it the champion if it is better."""
    from mindxtrain_assets.pipeline.registry import Registry
    from mindxtrain_assets.pipeline.run_folder import find_generation
    from mindxtrain_assets.registry.decisions import check_eligible

    run = find_generation(home(), generation)
    check_eligible(Registry(home()).read(), run)

    from mindxtrain_assets.graph.launch import promote

    if (was_champion := promote(run, force, reason, canary).get("release")) is None:
        trial = Registry(home()).read().canary(run.recipe().meta.project)
        assert trial
        said = (
            f"{run.name} is a canary for {trial.details['share']:.0%} of the users. `mindxtrain gateway` decides on it."
        )
        return print_json({"canary": run.name, "promoted": False} | trial.details) if as_json else show(said)
    entry = next(entry for entry in Registry(home()).read().line if entry.generation == run.name)
    if as_json:
        return print_json({"champion": run.name, "promoted": not was_champion} | entry.details)
    show(f"{run.name} is the champion{' already' if was_champion else ''}.")


@app.command()
def rollback(
    to: Annotated[str | None, typer.Option(metavar="GENERATION", help="[default: the previous champion]")] = None,
    project: Annotated[str | None, typer.Option(help="Its meta.project. [default: the only one]")] = None,
    canary: Annotated[bool, typer.Option("--canary", help="Withdraw the canary, and leave the champion.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Undo the last promotion, and serve the restored champion wherever the last one is served."""
    from mindxtrain_assets.pipeline.registry import Registry
    from mindxtrain_assets.registry.decisions import end_trial, rollback
    from mindxtrain_assets.release.follow import after_rollback

    if canary:
        trial = None if to else Registry(home()).read().canary(project)
        if not (withdrawn := trial and end_trial(home(), trial, False, reason, {})):
            raise InputError("--canary takes no --to." if to else "No generation is a canary.")
        return (
            print_json({"withdrawn": withdrawn.generation})
            if as_json
            else show(f"{withdrawn.generation} is withdrawn.")
        )
    entry = rollback(home(), to, reason, project)
    if as_json:
        print_json({"champion": entry.generation} | entry.details)
    else:
        show(f"The champion is {entry.generation or 'the base model'}, in place of {entry.details['previous']}.")
    after_rollback(home(), entry, say)


@app.command()
def gc(
    keep: Annotated[int, typer.Option(min=0, help="Leave this many of the newest generations whole.")] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed.")] = False,
    unpack: Annotated[
        str | None, typer.Option(metavar="GENERATION", help="Free nothing, and put its packed files back on disk.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Free the weights and shards of old generations, and pack their lists. Their receipts and lineage stay."""
    from mindxtrain_assets.registry.housekeeping import collect_garbage, unpack_generation

    if unpack is not None:
        names = unpack_generation(home(), unpack, dry_run, say)
        return print_json({"unpacked": names}) if as_json else show("\n".join(names) or f"{unpack} has nothing packed.")
    result = collect_garbage(home(), keep, dry_run)
    if as_json:
        print_json(result)
    else:
        for name, why in result["kept"].items():
            show(f"{name}: kept, {why}")
        for name, size in result["freed"].items():
            show(f"{name}: {size / 1e6:.1f} MB")
        for folder in result["not_ours"]:
            show(f"{folder}: kept, as it holds files that mindxtrain did not make")
        show(f"{'Would free' if dry_run else 'Freed'} {result['bytes'] / 1e6:.1f} MB.")
    for name, fault in result["damaged"].items():
        say(f"error: {name} was left alone. {fault}")
    if result["damaged"]:
        raise typer.Exit(2)
