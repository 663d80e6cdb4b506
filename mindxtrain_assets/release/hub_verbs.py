"""The verbs of `mindxtrain hf`."""

import re
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.hub import wanted_files
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import generations_in
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.release.admission import admit, pack
from mindxtrain_assets.release.bundle import CARD, bundle, files_in
from mindxtrain_assets.release.candidate import at
from mindxtrain_assets.release.card import front_matter
from mindxtrain_assets.release.hub_uploads import HubAccount
from mindxtrain_assets.release.publish import outcome

Result = dict[str, Any]
_GENERATION = re.compile(r"gen(\d+)")
_NEVER_SENT = {".git", ".cache", ".venv", "__pycache__"}


def _size(files: dict[str, Path]) -> int:
    return sum(path.stat().st_size for path in files.values())


def whoami(hub: HubAccount) -> Result:
    hub.require_token()
    me = hub.ask(hub.api.whoami)
    token, orgs = me.get("auth", {}).get("accessToken", {}), me.get("orgs", [])
    roles = {me["name"]: "admin"} | {org["name"]: org.get("roleInOrg") for org in orgs}
    scopes = (token.get("fineGrained") or {}).get("scoped", [])
    granted = {each["entity"].get("name") for each in scopes if "repo.write" in each.get("permissions", ())}
    allowed = {name: role for name, role in roles.items() if token.get("role") == "write" or name in granted}
    return {
        "user": me["name"],
        "type": me.get("type"),
        "is_pro": bool(me.get("isPro")),
        "role": token.get("role"),
        "orgs": [org["name"] for org in orgs],
        "writable_namespaces": [name for name, role in allowed.items() if role in ("admin", "write")],
        "creatable_namespaces": [name for name, role in allowed.items() if role in ("admin", "write", "contributor")],
    }


def pull(
    hub: HubAccount, model: str, allow: list[str] | None, revision: str | None = None, ignore: str | None = None
) -> Result:
    start = time.perf_counter()
    more: dict[str, Any] = {"revision": revision, "allow_patterns": allow or None, "ignore_patterns": ignore}
    path = Path(str(hub.ask(lambda: hub.api.snapshot_download(model, **more))))
    seconds = round(time.perf_counter() - start, 2)
    return {"model": model, "path": str(path), "seconds": seconds, "bytes": _size(files_in(path))}


def warm(hub: HubAccount, recipe: Recipe) -> Result:
    model = recipe.model
    if (local := Path(model.name).expanduser()).is_dir():
        return {"model": model.name, "path": str(local.absolute()), "seconds": 0.0, "bytes": _size(files_in(local))}
    return pull(hub, model.name, wanted_files(model), model.revision, "*/*")


def publish_run(
    hub: HubAccount,
    home: Path,
    run: Path,
    repo: str,
    public: bool,
    with_merged: bool,
    dry_run: bool,
    force: bool,
    log: Log,
) -> Result:
    candidate = at(home, run / "checkpoint")
    admitted = admit(candidate, force)
    if not dry_run:
        hub.require_token()
    with bundle(admitted, log, "adapter/", with_merged) as folder:
        upload = pack(home, "model", files := files_in(folder), public)
        if dry_run:
            plan = {"repo": repo, "private": not public, "files": list(files), "bytes": _size(files)}
            return {"would_upload": plan, "card_preview": (folder / CARD).read_text(encoding="utf-8")}
        made = hub.put_release(repo, upload, f"Publish {candidate.name}")
    details = outcome(admitted, public) | {"hf_repo_id": made["url"], "hf_commit": made["commit"]}
    Ledger(home).append("publish", generation=candidate.name, details=details)
    return made | {"uploaded": list(files), "promotion_bypassed": bool(admitted.bypassed)}


def lineage(hub: HubAccount, home: Path, repo: str, kind: str, local_runs: Path | None) -> Result:
    """Folders named gen<N> are those of 1.x. This home's own generations are looked up in the ledger."""
    files, groups = hub.files(repo, kind), defaultdict(list)
    for name in files:
        if found := next(filter(None, map(_GENERATION.fullmatch, name.split("/"))), None):
            groups[int(found[1])].append(PurePosixPath(name).name)
    generations = {
        str(number): {
            "files": len(names),
            "adapter": any(name.startswith("adapter_") for name in names),
            "merged": any(name.startswith("model") and name.endswith(".safetensors") for name in names),
        }
        for number, names in sorted(groups.items())
    }
    if local_runs and not local_runs.is_dir():
        raise InputError(f"--local-runs: {local_runs} is no folder. Give the one that holds the runs.")
    entries = Registry(home).read().entries
    sent = [e.generation for e in entries if e.kind == "publish" and e.details["hf_repo_id"] == hub.url(repo, kind)]
    local = [run.name for run in generations_in(home) if run.is_sealed]
    local = sorted(path.name for path in local_runs.iterdir() if path.is_dir()) if local_runs else local
    numbered = {name: str(int(found[1])) for name in local if (found := _GENERATION.search(name))}
    unpublished = [name for name in local if name not in sent and numbered.get(name) not in generations]
    published = list(dict.fromkeys(sent))
    return {
        "files": len(files),
        "generations": generations,
        "published": published,
        "local": local,
        "unpublished": unpublished,
    }


def _files_at(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    files = files_in(path) if path.is_dir() else {path.name: path} if path.is_file() else {}
    if not (files := {name: file for name, file in files.items() if not _NEVER_SENT & set(name.split("/"))}):
        raise InputError(f"{path} holds no file.")
    return files


def dataset(hub: HubAccount, home: Path, path: Path, repo: str, public: bool, path_in_repo: str) -> Result:
    upload, inside = pack(home, "dataset", _files_at(path), public), path_in_repo.strip("/")
    named = {
        f"{inside}/{name}".lstrip("/") if path.is_dir() else inside or name: file for name, file in upload.files.items()
    }
    repo = hub.create(repo, "dataset", upload)
    commit = hub.commit(repo, "dataset", replace(upload, files=named), f"Add {path.name}")
    return {"repo": repo, "url": hub.url(repo, "dataset"), "commit": commit}


def _space_settings(card: Path) -> dict[str, Any]:
    try:
        settings = front_matter(card)
    except ValueError:
        raise InputError(f"{card}: its front matter is not a YAML mapping. Mend it.") from None
    if len(str(settings.get("short_description", ""))) > 60:
        raise InputError(f"{card}: short_description is longer than the Hub's 60 characters. Shorten it.")
    return settings


def space(
    hub: HubAccount, home: Path, folder: Path, name: str, public: bool, hardware: str, allow: list[str]
) -> Result:
    if not (folder / "app.py").is_file():
        raise InputError(f"{folder} has no app.py, which a Space starts from.")
    sdk = _space_settings(folder / CARD).get("sdk", "gradio")
    upload = pack(home, "space", _files_at(folder), public, allow)
    hub.require_token()
    if not (existed := hub.ask(lambda: hub.api.repo_exists(name, repo_type="space"))):
        name = hub.create(name, "space", upload, space_sdk=sdk, space_hardware=hardware or None)
    commit = hub.commit(name, "space", upload, f"Upload {folder.absolute().name}")
    info = hub.ask(lambda: hub.api.space_info(name))
    stage = info.runtime and info.runtime.stage
    return {
        "space": name,
        "existed": existed,
        "stage": stage,
        "url": hub.url(name, "space"),
        "host": info.host,
        "commit": commit,
    }
