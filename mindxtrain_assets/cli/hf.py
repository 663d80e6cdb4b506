"""`mindxtrain hf`. Each verb prints one JSON object with `ok`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mindxtrain_assets.cli.hosts import Allow
from mindxtrain_assets.cli.output import Config, Overrides, help_without_a_command, print_json, say
from mindxtrain_assets.cli.publish import Force, Public
from mindxtrain_assets.core.errors import GateError, MindxtrainError, describe_os_error
from mindxtrain_assets.core.home import home
from mindxtrain_assets.core.secrets import redact

app = typer.Typer(help="The Hugging Face Hub.", callback=help_without_a_command, invoke_without_command=True)
Token = Annotated[str | None, typer.Option(help="[env: HF_TOKEN]")]


def _report(token: str | None, verb: Callable[[Any, Any], dict[str, Any]]) -> None:
    from mindxtrain_assets.release import hub_verbs
    from mindxtrain_assets.release.hub_uploads import HubAccount

    try:
        print_json({"ok": True} | verb(hub_verbs, HubAccount(token)))
    except (MindxtrainError, OSError) as error:
        print_json(
            {"ok": False, "reason": redact(describe_os_error(error) if isinstance(error, OSError) else str(error))}
        )
        raise typer.Exit(4 if isinstance(error, GateError) else 1) from None


@app.command()
def whoami(token: Token = None) -> None:
    """Say whose token it is, and where it may write."""
    _report(token, lambda verbs, hub: verbs.whoami(hub))


@app.command()
def pull(
    model_id: str,
    allow: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only these files. Repeatable.")] = None,
    token: Token = None,
) -> None:
    """Download a model into the cache."""
    _report(token, lambda verbs, hub: verbs.pull(hub, model_id, allow))


@app.command()
def warm(config: Config, overrides: Overrides = None, token: Token = None) -> None:
    """Download a recipe's base model into the cache."""
    from mindxtrain_assets.cli.generations import resolve

    _report(token, lambda verbs, hub: verbs.warm(hub, resolve(config, overrides)))


@app.command()
def publish(
    run_dir: Path,
    repo_id: str,
    public: Public = False,
    merged: Annotated[bool, typer.Option(help="Put the merged model at the root.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files and show the card.")] = False,
    force: Force = False,
    token: Token = None,
) -> None:
    """Publish a run as a whole model, with its adapter, card, Modelfile and receipt."""
    _report(
        token, lambda verbs, hub: verbs.publish_run(hub, home(), run_dir, repo_id, public, merged, dry_run, force, say)
    )


@app.command()
def lineage(
    repo_id: str,
    repo_type: Literal["model", "dataset", "space"] = "model",
    local_runs: Annotated[Path | None, typer.Option(help="[default: this home's generations]")] = None,
    token: Token = None,
) -> None:
    """Say which generations a repository has, and which are only here."""
    _report(token, lambda verbs, hub: verbs.lineage(hub, home(), repo_id, repo_type, local_runs))


@app.command()
def dataset(path: Path, repo_id: str, public: Public = False, path_in_repo: str = "", token: Token = None) -> None:
    """Upload rows as a dataset, unless one is unreadable, forgotten or holds a secret."""
    _report(token, lambda verbs, hub: verbs.dataset(hub, home(), path, repo_id, public, path_in_repo))


@app.command()
def space(
    folder: Path,
    space_id: str,
    public: Public = False,
    hardware: Annotated[str, typer.Option(help="For a new Space; empty is the free CPU.")] = "zero-a10g",
    allow: Allow = None,
    token: Token = None,
) -> None:
    """Upload a folder with an app.py as a Space."""
    _report(token, lambda verbs, hub: verbs.space(hub, home(), folder, space_id, public, hardware, allow or []))
