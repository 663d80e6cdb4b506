"""Loopback servers that follow the documented replies of services which cannot be installed."""

import base64
import contextlib
import hashlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import psutil


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@contextlib.contextmanager
def service(answer):
    """`answer(request)` gives a JSON value, or (status, body[, headers]). The server has `url` and `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(
                request := Request(self.command, unquote(urlsplit(self.path).path), self.headers, body)
            )
            given = answer(request)
            status, body, headers = (*given, {})[:3] if isinstance(given, tuple) else (200, given, {})
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = reply

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def still_running(processes):
    """Their command lines, after a moment's grace. A zombie has ended."""
    psutil.wait_procs(processes, timeout=3)
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.cmdline())
    return found


def completion(request, text, **more):
    """What an OpenAI-compatible server answers."""
    if request.path.endswith("/models"):
        return {"object": "list", "data": [{"id": "stand-in"}]}
    head = {"id": "chatcmpl-1", "created": 1, "model": request.json["model"]}
    if request.json.get("stream"):
        deltas = [{"index": 0, "delta": {"content": word}} for word in re.findall(r"\S+\s*", text)]
        events = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [delta]}) for delta in deltas]
        return (
            200,
            "".join(f"data: {e}\n\n" for e in [*events, "[DONE]"]).encode(),
            {"Content-Type": "text/event-stream"},
        )
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage} | more


def mindx(request):
    if (request.method, request.path) == ("POST", "/insight/dreams/run"):
        return {}
    if (request.method, request.path) != ("PATCH", "/v1/config/fallback-model"):
        return 404, {"detail": "Not Found"}
    if request.json["provider"] not in ("ollama", "openai", "vllm"):
        return 422, {"detail": "unknown provider"}
    return {"success": True, "provider": request.json["provider"], "previous": "old", "current": request.json["model"]}


class Hub:
    """Repositories, commits and basic LFS, as huggingface_hub calls them."""

    TOKEN = "hf_" + "a1" * 17

    def __init__(self):
        self.repos, self.private, self.blobs, self.commits, self.outages = {}, {}, {}, 0, 0
        self.outage = 503, {"error": "busy"}

    @staticmethod
    def oid(name, data):
        is_lfs = name.endswith(".safetensors")
        return (hashlib.sha256(data) if is_lfs else hashlib.sha1(b"blob %d\0" % len(data) + data)).hexdigest()

    @property
    def sha(self):
        return f"{self.commits:040}"

    def commit(self, files, request):
        if self.outages:
            self.outages -= 1
            return self.outage
        for line in map(json.loads, request.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "deletedFile":
                del files[value["path"]]
            elif key != "header":
                files[value["path"]] = base64.b64decode(value["content"]) if key == "file" else self.blobs[value["oid"]]
        self.commits += 1
        return {"commitOid": self.sha, "commitUrl": f"http://{request.headers['Host']}/ann/x/commit/{self.sha}"}

    def repository(self, request, name, rest):
        if (files := self.repos.get(name)) is None:
            return 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}
        if rest.startswith("/preupload"):
            paths = [file["path"] for file in request.json["files"]]
            modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
            known = {path: self.oid(path, files[path]) for path in paths if path in files}
            return {
                "files": [
                    {"path": p, "uploadMode": modes[p], "shouldIgnore": False, "oid": known.get(p)} for p in paths
                ]
            }
        if rest.startswith("/commit"):
            return self.commit(files, request)
        if rest.startswith("/tree"):
            return [
                {"type": "file", "path": p, "size": len(data), "oid": self.oid("", data)} for p, data in files.items()
            ]
        facts = {"id": name, "sha": self.sha, "private": self.private[name], "host": "https://ann-x.hf.space"}
        return facts | {"runtime": {"stage": "BUILDING"}, "siblings": [{"rfilename": path} for path in files]}

    def __call__(self, request):
        path, url = request.path, f"http://{request.headers['Host']}"
        if request.method == "PUT":
            self.blobs[path.rpartition("/")[2]] = request.body
            return {}
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return 401, {"error": "Invalid credentials"}
        if path == "/api/whoami-v2":
            orgs = [{"name": "fleet", "roleInOrg": "contributor"}, {"name": "other", "roleInOrg": "read"}]
            return {
                "name": "ann",
                "type": "user",
                "isPro": False,
                "orgs": orgs,
                "auth": {"accessToken": {"role": "write"}},
            }
        if path == "/api/repos/create":
            name, kind = f"{request.json['organization'] or 'ann'}/{request.json['name']}", request.json.get("type")
            status = 409 if name in self.repos else 200
            self.repos.setdefault(name, {".gitattributes": b"*.safetensors filter=lfs\n"})
            self.private.setdefault(name, request.json.get("visibility") == "private")
            return status, {"url": f"{url}/{'' if kind == 'model' else f'{kind}s/'}{name}"}
        if path.endswith("/objects/batch"):
            upload = {
                o["oid"]: {"actions": {"upload": {"href": f"{url}/lfs/{o['oid']}"}}} for o in request.json["objects"]
            }
            return {
                "objects": [o | ({} if o["oid"] in self.blobs else upload[o["oid"]]) for o in request.json["objects"]]
            }
        if found := re.fullmatch(r"/api/(?:model|dataset|space)s/([^/]+/[^/]+)(.*)", path):
            return self.repository(request, *found.groups())
        if found := re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", path):
            data = self.repos[found[1]][found[2]]
            return 200, data, {"ETag": f'"{self.oid("", data)}"', "X-Repo-Commit": self.sha}
        return {}
