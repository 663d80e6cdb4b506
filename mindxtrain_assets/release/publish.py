"""Publishes a generation to each target that is configured."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from mindxtrain_assets.clients.ipfs_uploads import configured_node
from mindxtrain_assets.core.errors import InputError, MindxtrainError
from mindxtrain_assets.core.files import replacing
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.provenance.artifacts import RECIPE
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.release.admission import Admitted, admit, pack
from mindxtrain_assets.release.bundle import bundle, files_in
from mindxtrain_assets.release.candidate import ReleaseCandidate
from mindxtrain_assets.release.gguf import GgufType
from mindxtrain_assets.release.hub_uploads import HubAccount
from mindxtrain_assets.release.pointers import pointers_of


def outcome(admitted: Admitted, public: bool, with_dreams: bool = False) -> dict[str, Any]:
    """With the keys that 1.x wrote into the manifest, which here never changes."""
    scored, bypassed = admitted.scored, admitted.bypassed
    gate = {"verdict": admitted.verdict, "promotion_bypassed": bool(bypassed), "promotion_bypass_reasons": bypassed}
    score = {"mei": scored.score.composite, "mei_profile": scored.basis.profile}
    what = {"imported": admitted.is_imported, "public": public, "with_dreams": with_dreams}
    places = {"hf_repo_id": "", "lighthouse_cid": "", "failed": [], "pointers": pointers_of(admitted.candidate)}
    return admitted.candidate.facts | gate | score | what | places


def _recipe_says_public(candidate: ReleaseCandidate) -> bool:
    """A recipe that was stored before `publish.public` existed has `private: false` whether or not anyone wrote it."""
    settings, snapshot = candidate.recipe.publish, candidate.folder / RECIPE.path
    if settings.public or settings.hf is None or settings.hf.private:
        return settings.public
    stored = (yaml.safe_load(snapshot.read_bytes()).get("publish") or {}) if snapshot.is_file() else {}
    return "public" in stored or (stored.get("hf") or {}).get("private") is not False


def write_release(
    candidate: ReleaseCandidate, out: Path, log: Log, force: bool, with_dreams: bool, gguf: GgufType | None = None
) -> dict[str, Any]:
    """To a folder that is new or empty, or that holds this very release. Its files are copies, not links."""
    admitted, out = admit(candidate, force), out.resolve()
    if out.is_relative_to(candidate.home.resolve() / "runs") or out.is_relative_to(candidate.folder):
        raise InputError(f"--out: {out} lies among the runs, which never change. Name another folder.")
    with bundle(admitted, log, with_dreams=with_dreams, gguf=gguf) as folder:
        upload = pack(candidate.home, "model", files_in(folder), public=False)
        if not out.exists() or (out.is_dir() and not any(out.iterdir())):
            with replacing(out) as partial:
                partial.mkdir(mode=0o700)
                for name, path in upload.files.items():
                    (partial / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(path, partial / name)
        elif digest_directory(out) != digest_directory(folder):
            raise InputError(f"--out: {out} exists, and is not this release. Name a new folder.")
    result = outcome(admitted, False, with_dreams) | {"folder": str(out)}
    Ledger(candidate.home).append("publish", generation=candidate.name, details=result)
    return {"generation": candidate.name} | result


def publish(
    candidate: ReleaseCandidate,
    log: Log,
    skip_hf: bool = False,
    skip_pin: bool = False,
    force: bool = False,
    with_dreams: bool = False,
    dry_run: bool = False,
    public: bool = False,
    gguf: GgufType | None = None,
) -> dict[str, Any]:
    """What succeeded is recorded even if another target fails."""
    admitted, settings = admit(candidate, force), candidate.recipe.publish
    public = public or _recipe_says_public(candidate)
    repo, node = None if skip_hf else settings.hf, None if skip_pin else configured_node(settings.lighthouse)
    result = outcome(admitted, public, with_dreams)
    if not (repo or skip_hf):
        log("note: nothing goes to the Hub, as publish.hf.repo is not set.")
    if not (node or skip_pin):
        log(f"note: nothing is pinned, as neither publish.lighthouse.url nor {settings.lighthouse.api_key_env} is set.")
    if node and not public:
        node = None
        log("note: nothing is pinned, as anyone could fetch it from IPFS. Pass --public if that is meant.")
    hub = HubAccount() if repo else None
    if hub and not dry_run:
        hub.require_token()
    errors: list[MindxtrainError] = []
    with bundle(admitted, log, with_dreams=with_dreams, gguf=gguf) as folder:
        upload = pack(candidate.home, "model", files_in(folder), public)
        if dry_run:
            targets = {"hub": repo and repo.repo, "ipfs": node and redact(node.address)}
            return {"generation": candidate.name} | result | {"would_upload": targets | {"files": list(upload.files)}}
        try:
            if hub and repo:
                log(f"uploading to {repo.repo}")
                made = hub.put_release(repo.repo, upload, f"Publish {candidate.name}")
                result |= {"hf_repo_id": made["url"], "hf_commit": made["commit"]}
        except MindxtrainError as error:
            errors.append(error)
            result["failed"].append("hub")
        try:
            if node:
                log(f"pinning on {redact(node.address)}")
                result["lighthouse_cid"] = node.pin(upload, folder.with_name(f"{folder.name}.tar"))
        except MindxtrainError as error:
            errors.append(MindxtrainError(f"Pinning failed: {error}."))
            result["failed"].append("ipfs")
    Ledger(candidate.home).append("publish", generation=candidate.name, details=result)
    if errors:
        done = [f"It is at {place}." for place in (result["hf_repo_id"], result["lighthouse_cid"]) if place]
        raise MindxtrainError("\n".join([*map(str, errors), *done, "Publishing again is safe."]), errors[0].exit_code)
    return {"generation": candidate.name} | result
