"""`github push`."""

import base64
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mindxtrain_assets.clients import http
from mindxtrain_assets.clients.git import Git, author
from mindxtrain_assets.clients.upload import check_audience
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.core.text import some
from mindxtrain_assets.extras.hosts.settings import BRANCH, REPOSITORY, need_programs, setting
from mindxtrain_assets.extras.hosts.withheld import Withheld
from mindxtrain_assets.pipeline.job import Log

_LINK, _SUBMODULE = "120000", "160000"


def _stored(git: Git) -> Iterator[tuple[str, str, str]]:
    """The name, mode and blob of each file in the index, and of each that any commit of HEAD had."""
    for line in git.names("ls-files", "--stage"):
        facts, _, name = line.partition("\t")
        yield name, facts.split()[0], facts.split()[1]
    if git.ask("rev-parse", "--verify", "-q", "HEAD"):
        words = git.names("log", "--format=", "--raw", "--no-abbrev", "--no-renames", "--root", "-m", "--diff-filter=d")
        changes = zip(map(str.split, words[::2]), words[1::2], strict=True)
        yield from ((name, facts[1], facts[3]) for facts, name in changes)


def _sort(git: Git, withheld: Withheld) -> tuple[list[str], dict[str, str]]:
    """The changes to stage, and why each of the others is not."""
    faults = set()
    for name, mode, blob in {each for each in _stored(git) if each[1] != _SUBMODULE}:
        data = git.raw("cat-file", "blob", blob)
        if why := withheld.link(name, os.fsdecode(data)) if mode == _LINK else withheld.blob(name, data):
            faults.add(f"{name} {why}")
    if faults:
        raise InputError(
            f"Nothing was pushed: in the index or the history, {some(sorted(faults))}. "
            "Remove it from both. If its content is harmless, pass --allow FILE."
        )
    changed = dict.fromkeys(git.names("ls-files", "--modified", "--others", "--exclude-standard"))
    reasons = {name: "is a repository of its own" if name.endswith("/") else withheld.file(name) for name in changed}
    return [name for name, why in reasons.items() if not why], {name: why for name, why in reasons.items() if why}


def _repository(name: str, token: str, public: bool) -> dict[str, Any]:
    """Creates it if it is absent."""
    api = http.address_from("GITHUB_API_URL", os.environ.get("GITHUB_API_URL") or "https://api.github.com")
    try:
        return dict(http.call("GET", f"{api}/repos/{name}", token))
    except http.ServiceError as error:
        if error.status != 404:
            raise http.ServiceError(f"{error}. Check GITHUB_TOKEN and GITHUB_REPO.") from None
    owner, _, short = name.partition("/")
    is_own = http.call("GET", f"{api}/user", token)["login"].lower() == owner.lower()
    url = f"{api}/user/repos" if is_own else f"{api}/orgs/{owner}/repos"
    return dict(http.send("POST", url, token, json={"name": short, "private": not public}))


def _remote(git: Git, url: str) -> str:
    """A remote that points or pushes elsewhere is left alone."""
    remotes = {name: git("config", f"remote.{name}.url") for name in git("remote").split()}
    for name, each in remotes.items():
        pushed_to = git.ask("config", "--get-all", f"remote.{name}.pushurl") or git(
            "config", "--get-all", f"remote.{name}.url"
        )
        if each.removesuffix(".git") == url.removesuffix(".git") and pushed_to == each:
            return name
    name = next(each for each in ("origin", *(f"github{n or ''}" for n in range(len(remotes)))) if each not in remotes)
    git("remote", "add", "--", name, url)
    return name


def _place(url: str) -> str:
    """Host and repository, which are the same over HTTPS and SSH."""
    return re.sub(r"^(\w+://)?([^/@]*@)?|\.git$", "", url).replace(":", "/").lower()


def _signed_in(url: str, token: str) -> dict[str, str]:
    """Through git's environment, so that the token is in no file and no argument."""
    at, login = int(os.environ.get("GIT_CONFIG_COUNT") or 0), base64.b64encode(f"x-access-token:{token}".encode())
    header = {
        f"GIT_CONFIG_KEY_{at}": f"http.{url}.extraHeader",
        f"GIT_CONFIG_VALUE_{at}": f"Authorization: Basic {login.decode()}",
    }
    return header | {"GIT_CONFIG_COUNT": str(at + 1)} if url.startswith("http") else {}


def github_push(
    home: Path,
    log: Log,
    message: str = "mindXtrain initial push",
    force: bool = False,
    public: bool = False,
    allow: list[str] | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Commits the working folder's code and recipes, and pushes them to GITHUB_REPO."""
    need_programs("git")
    name = setting("GITHUB_REPO", REPOSITORY, "OWNER/NAME")
    branch = setting("GITHUB_DEFAULT_BRANCH", BRANCH, "a branch", "main")
    token = "" if dry_run else setting("GITHUB_TOKEN", r"[!-~]+", "a token that may push")
    folder = Path.cwd().resolve()
    by = author(
        os.environ.get("GITHUB_AUTHOR_NAME") or "mindXtrain bot",
        os.environ.get("GITHUB_AUTHOR_EMAIL") or "noreply@pythai.net",
    )
    git, withheld = Git(folder, by), Withheld(folder, home, allow)
    if (top := git.ask("rev-parse", "--show-toplevel")) and Path(top) != folder:
        raise InputError(f"{folder} lies inside the repository {top}. Run this there, or run `git init` here.")
    with tempfile.TemporaryDirectory() as empty:
        if not top:
            Git(Path(empty))("init", "--quiet")
        staged, kept = _sort(
            git if top else Git(folder, {"GIT_DIR": f"{empty}/.git", "GIT_WORK_TREE": str(folder)}), withheld
        )
    if kept:
        log(f"not staged: {some([f'{file} {why}' for file, why in kept.items()], 20)}")
    facts = {"repo": name, "branch": branch, "staged": staged, "withheld": kept, "pushed": not dry_run}
    if dry_run:
        return facts
    if not (staged or (top and (git.names("ls-files") or git.ask("rev-parse", "--verify", "-q", "HEAD")))):
        raise InputError(f"{folder} has no file to push. Run this in your project's folder.")
    repository = _repository(name, token, public)
    check_audience(repository["html_url"], not repository["private"], public)
    if not top:
        git("init", "--quiet", f"--initial-branch={branch}")
    if staged:
        git.raw("add", "--pathspec-from-file=-", "--pathspec-file-nul", given=os.fsencode("\0".join(staged)))
    if git.names("diff", "--cached", "--name-only"):
        git("commit", "--quiet", f"--message={message}")
    remote = _remote(git, repository["clone_url"])
    if _place(actual := git("remote", "get-url", "--push", "--", remote)) != _place(repository["clone_url"]):
        raise InputError(
            f"Nothing was pushed: git would send it to {redact(actual)}, not to {repository['clone_url']}. "
            "Remove the insteadOf or pushInsteadOf setting that rewrites it."
        )
    signed_in = _signed_in(git("config", f"remote.{remote}.url"), token)
    pushing = Git(folder, signed_in, ("-c", "http.followRedirects=false"))  # git would take the token along.
    flags = ["--no-follow-tags", "--no-recurse-submodules", *(["--force-with-lease"] if force else [])]
    pushing("push", *flags, "--", remote, f"HEAD:refs/heads/{branch}")
    return facts | {"commit": git("rev-parse", "HEAD"), "url": repository["html_url"], "private": repository["private"]}
