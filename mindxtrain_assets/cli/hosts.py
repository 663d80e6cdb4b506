"""The `github` and `droplet` groups."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from mindxtrain_assets.cli.output import AsJson, columns, help_without_a_command, print_json, say, show
from mindxtrain_assets.core.home import home

github = typer.Typer(help="Push this folder to GitHub.", callback=help_without_a_command, invoke_without_command=True)
droplet = typer.Typer(help="Use AMD Developer Cloud.", callback=help_without_a_command, invoke_without_command=True)
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen; change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Allow = Annotated[list[str] | None, typer.Option(metavar="FILE", help="Send this file or glob too. Repeatable.")]


def _asking(yes: bool) -> Callable[[str], bool]:
    def confirm(question: str) -> bool:
        if not yes:
            say(f"{question} [y/N]")
        return yes or sys.stdin.readline().strip().lower() in ("y", "yes")

    return confirm


@github.command()
def push(
    message: Annotated[str, typer.Option("--message", "-m")] = "mindXtrain initial push",
    force: Annotated[bool, typer.Option("--force", help="As git's --force-with-lease.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Otherwise a public repository is refused.")] = False,
    allow: Allow = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Commit this folder's code and recipes, and push them to GITHUB_REPO."""
    from mindxtrain_assets.extras.hosts.github import github_push

    result = github_push(home(), say, message, force, public, allow, dry_run)
    print_json(result) if as_json or dry_run else show(f"Pushed {result['commit'][:8]} to {result['url']}")


@droplet.command()
def provision(
    name: str = "mindxtrain",
    repo: Annotated[str, typer.Option(help="What it clones.  [env: GITHUB_REPO]")] = "",
    branch: Annotated[str, typer.Option(help="[env: GITHUB_DEFAULT_BRANCH; default: main]")] = "",
    container: Annotated[str, typer.Option(help="[env: DROPLET_CONTAINER; default: rocm/primus:v26.2]")] = "",
    extras: Annotated[str, typer.Option(help="pip extras, with commas between.")] = "",
    recipe: Annotated[str, typer.Option(help="Rent as many GPUs as it needs.  [default: one GPU]")] = "",
    wait: Annotated[bool, typer.Option(help="Until it is active.")] = True,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Rent an MI300X machine. It says what, and asks first."""
    from mindxtrain_assets.extras.hosts import cloud

    wanted = cloud.order(name, repo, branch, container, extras, recipe)
    if dry_run:
        return print_json(wanted)
    result = cloud.provision(wanted, _asking(yes), say, wait)
    print_json(result) if as_json else show(" ".join(f"{key}={value}" for key, value in result.items()))


@droplet.command("list")
def list_droplets(as_json: AsJson = False) -> None:
    """List the account's droplets. Each is billed, even when it is off."""
    from mindxtrain_assets.extras.hosts import cloud

    found = cloud.droplets()
    if as_json:
        return print_json(found)
    rows = [["" if value is None else str(value) for value in each.values()] for each in found]
    header = ["id", "name", "status", "address", "size", "$ an hour"]
    show(columns([header, *rows], left=5) if rows else "The account has no droplet.")


@droplet.command()
def sync(
    no_bench: Annotated[bool, typer.Option("--no-bench", help="Do not probe the GPU.")] = False,
    no_fetch: Annotated[bool, typer.Option("--no-fetch", help="Leave the plan there.")] = False,
    allow: Allow = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Copy this folder's code and recipes to DROPLET_HOST, and probe the GPU there."""
    from mindxtrain_assets.extras.hosts.remote import droplet_sync

    result = droplet_sync(home(), say, not no_bench, not no_fetch, allow, dry_run)
    print_json(result) if as_json or dry_run else show(f"The plan is {result['plan']}" if result["plan"] else "Synced.")


@droplet.command()
def destroy(droplet_id: int, yes: Yes = False, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Destroy a droplet, which ends its bill. It asks first."""
    from mindxtrain_assets.extras.hosts import cloud

    result = cloud.destroy(droplet_id, _asking(yes), say, dry_run)
    print_json(result) if as_json or dry_run else show(f"Droplet {droplet_id} is destroyed.")
