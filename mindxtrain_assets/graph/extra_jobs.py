"""The jobs that `ui --extras` adds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dagster import JobDefinition

from mindxtrain_assets.extras.chain.receipts import anchor
from mindxtrain_assets.extras.hosts import cloud
from mindxtrain_assets.extras.hosts.github import github_push
from mindxtrain_assets.extras.hosts.remote import droplet_sync
from mindxtrain_assets.extras.personas.imprint import imprint, imprint_bankml
from mindxtrain_assets.extras.personas.prompt_test import prompt_test
from mindxtrain_assets.extras.personas.script import script
from mindxtrain_assets.extras.proof.loop import run_proof
from mindxtrain_assets.extras.proof.review import boardroom, classroom
from mindxtrain_assets.extras.research.actions import research
from mindxtrain_assets.graph.action_jobs import action_job
from mindxtrain_assets.graph.namespace import Namespace
from mindxtrain_assets.pipeline.job import Log


def prove(
    home: Path,
    log: Log,
    persona: str = "",
    skills: list[str] | None = None,
    base_model: str = "",
    board_preset: str = "classic_triad",
    board_model: str = "",
    max_new_tokens: int = 48,
    run_id: str = "",
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Teaches a persona to a small model, in a generation of its own, and puts it before classroom and board."""
    from mindxtrain_assets.graph.launch import materialize

    given = (persona, skills or [], base_model, board_preset, board_model, max_new_tokens, run_id, overrides or [])
    return run_proof(lambda recipe: materialize(home, recipe, "manifest"), home, log, *given)


def droplet_provision(
    home: Path,
    log: Log,
    name: str = "mindxtrain",
    repo: str = "",
    branch: str = "",
    recipe: str = "",
    yes: bool = False,
) -> dict[str, Any]:
    """Rents a machine. Without `yes` it only says what it would rent."""
    return cloud.provision(cloud.order(name, repo, branch, "", "", recipe), lambda _: yes, log)


def droplet_destroy(home: Path, log: Log, droplet_id: int, yes: bool = False) -> dict[str, Any]:
    """Destroys a droplet. Without `yes` it only says which."""
    return cloud.destroy(droplet_id, lambda _: yes, log)


def extra_jobs(namespace: Namespace) -> Iterator[JobDefinition]:
    for action in (imprint, imprint_bankml, prompt_test, classroom, boardroom, prove):
        yield action_job(namespace, action, quotes_rows=True)
    for other in (script, research, anchor, github_push, droplet_provision, droplet_sync, droplet_destroy):
        yield action_job(namespace, other)
