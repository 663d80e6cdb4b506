"""Publishes a generation to each target that is configured."""

from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.lineage.job import Log
from mindxtrain_assets.mei.history import Entry
from mindxtrain_assets.release.bundle import bundle, files_in
from mindxtrain_assets.release.mei_gate import pass_gate
from mindxtrain_assets.release.subject import Subject
from mindxtrain_assets.resources import mindx
from mindxtrain_assets.resources.hub_uploads import Hub
from mindxtrain_assets.resources.ipfs_uploads import configured_node
from mindxtrain_assets.signing.ledger import Ledger


def admit(subject: Subject, force: bool) -> tuple[Entry, list[str]]:
    if subject.manifest is None or subject.folder == subject.weights:
        raise InputError(f"{subject.folder} is no finished run: it has no manifest. Finish it with `mindxtrain run`.")
    return pass_gate(subject, force)


def outcome(subject: Subject, scored: Entry, bypassed: list[str], with_dreams: bool = False) -> dict[str, Any]:
    """With the keys that 1.x wrote into the manifest, which here never changes."""
    gate = {"promotion_bypassed": bool(bypassed), "promotion_bypass_reasons": bypassed}
    score = {"mei": scored.score.composite, "mei_profile": scored.basis.profile, "with_dreams": with_dreams}
    return subject.facts | gate | score | {"hf_repo_id": "", "lighthouse_cid": "", "registered": False, "failed": []}


def to_hub(hub: Hub, repo: str, private: bool, folder: Path) -> dict[str, Any]:
    return hub.put_release(repo, private, files_in(folder), f"Publish {folder.name}")


def publish(
    subject: Subject,
    log: Log,
    skip_hf: bool = False,
    skip_pin: bool = False,
    force: bool = False,
    with_dreams: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """What succeeded is recorded even if another target fails."""
    (scored, bypassed), settings = admit(subject, force), subject.recipe.publish
    repo, node = None if skip_hf else settings.hf, None if skip_pin else configured_node(settings.lighthouse)
    registry, result = mindx.registry(settings.mindx), outcome(subject, scored, bypassed, with_dreams)
    if not (repo or skip_hf):
        log("note: nothing goes to the Hub, as publish.hf.repo is not set.")
    if not (node or skip_pin):
        log(f"note: nothing is pinned, as neither publish.lighthouse.url nor {settings.lighthouse.api_key_env} is set.")
    hub = Hub() if repo else None
    if hub and not dry_run:
        hub.require_token()
    errors: list[MindxtrainError] = []
    with bundle(subject, scored, bypassed, log, with_dreams=with_dreams) as folder:
        if dry_run:
            targets = {
                "hub": repo and repo.repo,
                "ipfs": node and redact(node.address),
                "mindx": registry and redact(registry),
            }
            return {"generation": subject.name} | result | {"would_upload": targets | {"files": list(files_in(folder))}}
        try:
            if hub and repo:
                log(f"uploading to {repo.repo}")
                made = to_hub(hub, repo.repo, repo.private, folder)
                result |= {"hf_repo_id": made["url"], "hf_commit": made["commit"]}
        except MindxtrainError as error:
            errors.append(error)
            result["failed"].append("hub")
        try:
            if node:
                log(f"pinning on {redact(node.address)}")
                result["lighthouse_cid"] = node.pin(folder)
        except MindxtrainError as error:
            errors.append(MindxtrainError(f"Pinning failed: {error}."))
            result["failed"].append("ipfs")
    if registry and not errors:
        try:
            assert subject.manifest
            mindx.register(registry, subject.manifest.run_id, result["hf_repo_id"], result["lighthouse_cid"])
            result["registered"] = True
        except MindxtrainError as error:
            log(f"note: {subject.name} is not registered with mindX: {error}")
    Ledger(subject.home).append("publish", generation=subject.name, details=result)
    if errors:
        done = [f"It is at {place}." for place in (result["hf_repo_id"], result["lighthouse_cid"]) if place]
        raise MindxtrainError("\n".join([*map(str, errors), *done, "Publishing again is safe."]), errors[0].exit_code)
    return {"generation": subject.name} | result
