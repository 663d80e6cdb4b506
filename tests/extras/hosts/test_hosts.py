"""Real git and rsync, with a bare repository, a loopback server and an ssh that stays on this machine."""

import io
import json
import os
import shutil

import pytest
import yaml

from mindxtrain_assets.clients.git import Git, author
from mindxtrain_assets.core.hashing import digest_files
from mindxtrain_assets.release.sendable import Rules
from tests.services import service
from tests.support import REPOSITORY, Program, chat

TOKEN = "ghp_" + "a1" * 18
PUBLIC = {"code.py": "print()", "odd [name].md": "x", "-n.sh": "x", "recipes/own.yaml": "meta: {project: x}"}
PUBLIC["README.md"] = f"# Rows\n\nOne is\ntext, or\n\n```json\n{json.dumps(chat('q', 'a'))}\n```\n"
PRIVATE = {
    ".env": "A=1",
    "notes [1].md": f"the token is {TOKEN}",
    "store/runs/one/manifest.json": "{}",
    "data/memory/ltm/ann/pattern.json": "{}",
    "20260101_020000_training.jsonl": "{}",
    "renamed.jsonl": json.dumps(chat("q", "a")),
    "alpaca.jsonl": '{"instruction": "q", "output": "a"}',
    "rows.csv": "prompt,completion\nq,a",
    "array.json": json.dumps([chat("q", "a")]),
    "rows.md": json.dumps(chat("q", "a")),
    "rows.yaml": yaml.safe_dump([chat("q", "a")]),
    "escaped.py": f'text = "key:\\nhf_{"a1" * 17}"',
    "shards/shard-00000.tar": "x",
    "binary.py": "x\0",
    "report.md": "<!doctype html><title>Audit of one</title>",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in (PUBLIC | PRIVATE).items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "project")
    return Program(tmp_path / "project" / "store")


@pytest.fixture
def github(tmp_path, monkeypatch):
    def answer(request):
        if request.path == "/user":
            return {"login": "Ann"}
        if request.method == "POST":
            Git(tmp_path)("init", "--bare", bare)
        found = {"clone_url": str(bare), "html_url": "https://example.com/ann/x", "private": server.private}
        return found if bare.exists() else (404, {"message": "Not Found"})

    bare = tmp_path / "bare.git"
    with service(answer) as server:
        for name, value in {"API_URL": server.url, "TOKEN": TOKEN, "REPO": "ann/x"}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        server.bare, server.private = Git(bare), True
        yield server


def test_push_stages_no_secret_run_or_dream(project, github):
    folder = project.home.parent
    plan = project("github", "push", "--dry-run").json
    not_ignored = {name for name in PRIVATE if not name.startswith("store/")}
    assert (set(plan["staged"]), set(plan["withheld"])) == (set(PUBLIC), not_ignored)
    assert not (folder / ".git").exists() and not github.requests
    pushed = project("github", "push", "-m", "--first $(x)", "--json").json
    assert set(github.bare.names("ls-tree", "-r", "--name-only", "main")) == set(PUBLIC)
    assert github.bare("log", "--format=%s", "main") == "--first $(x)"
    assert [(r.path, r.json) for r in github.requests if r.body] == [("/user/repos", {"name": "x", "private": True})]
    assert project("github", "push", "--json").json["commit"] == pushed["commit"]
    assert TOKEN not in (folder / ".git" / "config").read_text()

    github.private = False
    assert [project("github", "push", *more).code for more in ([], ["--public"])] == [1, 0]
    github.private = True

    git = Git(folder, author("test", "test@example.com"))
    git("commit", "--amend", "-m", "rewritten")
    assert [project("github", "push", *more).code for more in ([], ["--force"])] == [3, 0]
    for words in (["add", "notes [1].md"], ["commit", "-m", "oops"], ["rm", "notes [1].md"], ["commit", "-m", "gone"]):
        git(*words)
    refused = project("github", "push")
    assert (refused.code, "notes [1].md holds an API key" in refused.err, TOKEN in refused.err) == (1, True, False)
    assert project("github", "push", "--allow", "notes [1].md").code == 0


@pytest.mark.parametrize("key", ["remote.origin.pushurl", "remote.origin.url", "url.OTHER.pushInsteadOf"])
def test_a_remote_that_pushes_elsewhere_gets_nothing(project, github, tmp_path, key):
    git, other, bare = Git(project.home.parent), tmp_path / "other.git", tmp_path / "bare.git"
    Git(tmp_path)("init", "--bare", other)
    git("init")
    git("remote", "add", "origin", bare)
    is_rewrite = "OTHER" in key
    git("config", "--add", key.replace("OTHER", str(other)), bare if is_rewrite else other)
    assert project("github", "push").code == is_rewrite
    assert not Git(other)("for-each-ref") and bool(github.bare("for-each-ref")) != is_rewrite


def test_what_is_missing_exits_2(project):
    assert {project(*words).code for words in (("github", "push"), ("droplet", "provision"), ("droplet", "sync"))} == {
        2
    }


@pytest.fixture
def cloud(monkeypatch):
    def answer(request):
        if request.path == "/v2/sizes":
            return {"sizes": [{"slug": "gpu-mi300x1-192gb-devcloud", "price_hourly": 1.99}]}
        if (request.method, request.path) == ("GET", "/v2/droplets"):
            page = len(server.requests)
            one = {
                "id": page,
                "name": "x",
                "status": "off",
                "networks": {},
                "size_slug": "s",
                "size": {"price_hourly": 2},
            }
            return {"droplets": [one], "links": {"pages": {"next": "?page=2"}} if page == 1 else {}}
        if request.method == "DELETE":
            return 204, b""
        if not request.path.endswith(("/droplets", "/7")):
            return 404, {"id": "not_found"}
        addresses = [
            {"type": kind, "ip_address": ip} for kind, ip in (("private", "10.0.0.1"), ("public", "192.0.2.7"))
        ]
        status = server.states.pop(0)
        return (
            (503, {})
            if status is None
            else {"droplet": {"id": 7, "name": "x", "status": status, "networks": {"v4": addresses}}}
        )

    with service(answer) as server:
        for name, value in {"API_BASE": server.url, "TOKEN": "hush-hush", "SSH_KEY_ID": "5"}.items():
            monkeypatch.setenv(f"AMD_DEV_CLOUD_{name}", value)
        monkeypatch.setenv("GITHUB_REPO", "ann/x")
        monkeypatch.setattr("mindxtrain_assets.extras.hosts.cloud.POLL_SECONDS", 0)
        server.sent = lambda method: [request for request in server.requests if request.method == method]
        yield server


def test_droplets_are_listed_from_every_page(project, cloud):
    assert [each["droplet_id"] for each in project("droplet", "list", "--json").json] == [1, 2]
    assert project("droplet", "list").out.splitlines()[1].split() == ["3", "x", "off", "s", "2"]


def test_a_droplet_is_rented_and_destroyed_only_after_a_yes(project, cloud, monkeypatch):
    def answering(text, *words):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        return project("droplet", *words)

    wanted = project("droplet", "provision", "--dry-run").json
    assert "git clone --branch main" in yaml.safe_load(wanted["user_data"])["runcmd"][0][2] and not cloud.requests
    assert "x8-1536gb" in project("droplet", "provision", "--recipe", "qwen3_32b_full_fsdp", "--dry-run").json["size"]
    assert project("droplet", "provision", "--branch", "x; reboot").code == 2
    declined = answering("", "provision")
    assert (declined.code, "$1.99 an hour" in declined.err, cloud.sent("POST")) == (1, True, [])
    cloud.states = ["new", "new", "active", *["active"] * 3, "new", "errored", None]
    assert answering("y\n", "provision").out == "droplet_id=7 public_ip=192.0.2.7\n"
    assert cloud.sent("POST")[0].json == wanted and cloud.sent("POST")[0].headers["Authorization"] == "Bearer hush-hush"
    assert [answering("no\n", "destroy", 7, *more).code for more in ([], ["--dry-run"], ["--yes"])] == [1, 0, 0]
    assert len(cloud.sent("DELETE")) == 1 and project("droplet", "destroy", 8, "--yes").code == 1
    assert "droplet destroy 7" in project("droplet", "provision", "--yes").err.partition("error:")[2]
    assert project("droplet", "provision", "--yes").code == 3 and len(cloud.sent("POST")) == 3


@pytest.mark.skipif(not shutil.which("rsync"), reason="rsync is not on PATH")
def test_sync_copies_what_is_public_and_fetches_the_plan(project, tmp_path, monkeypatch):
    far, programs = tmp_path / "far", tmp_path / "bin"
    programs.mkdir()
    scripts = {
        "ssh": 'while case "$1" in -*) shift 2;; *) false;; esac; do :; done; shift; exec sh -c "$*"',
        "podman": f'[ -z "$BROKEN" ] && echo "$1" >> {far}/plan.json',
    }
    for name, text in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    for name, value in {"HOST": "droplet.invalid", "USER": "root", "REMOTE_PATH": str(far)}.items():
        monkeypatch.setenv(f"DROPLET_{name}", value)
    assert len(project("droplet", "sync", "--dry-run").json["commands"]) == 5 and not far.exists()
    far.mkdir()
    for name in (".env", "results.json", "code.py"):
        (far / name).write_text("made there")
    assert project("droplet", "sync").code == 0
    (replaced,) = far.glob(".replaced/*/*")
    assert (replaced.name, replaced.read_text(), (far / ".env").read_text()) == ("code.py", *["made there"] * 2)
    assert set(digest_files(far)) == {*PUBLIC, "plan.json", ".env", "results.json", str(replaced.relative_to(far))}
    assert (project.home / "plan.remote.json").read_text().split() == ["pull", "run"]
    monkeypatch.setenv("BROKEN", "1")
    assert project("droplet", "sync", "--no-bench").code == 3
    monkeypatch.setenv("DROPLET_REMOTE_PATH", "/root")
    assert project("droplet", "sync", "--dry-run").code == 2


def test_a_checkout_may_send_the_data_files_of_the_package():
    files = [path for path in REPOSITORY.glob("mindxtrain_assets/**/*") if path.suffix in (".html", ".json", ".txt")]
    objections = {Rules("code", ()).objection(path.relative_to(REPOSITORY).as_posix(), path) for path in files}
    assert len(files) > 5 and objections == {None}
