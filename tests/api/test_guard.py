"""The guard that every server has."""

import base64
import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from mindxtrain_assets.clients.guard import IN_UVICORN, guard_environment
from mindxtrain_assets.clients.guard.mindxtrain_guard import Guard
from mindxtrain_assets.clients.process import free_port

KEY = {"Authorization": "Bearer sesame"}
LOGIN = {"Authorization": f"Basic {base64.b64encode(b'ann:sesame').decode()}"}
FOREIGN = [
    {"Origin": "http://a.example"},
    {"Origin": "null"},
    {"Origin": ""},
    {"Origin": "http://127.0.0.1:3000"},
    {"Origin": "http://127.0.0.1:7862.a.example"},
    {"Referer": "http://a.example/page"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Host": "a.example:7862"},
    {"Host": "a.example:7862", "Origin": "http://a.example:7862"} | LOGIN,
    {"Host": "localhost.a.example"},
    {"Host": "a.example@localhost"},
    {"Host": "a.example", "X-Forwarded-Host": "localhost"},
    {"Host": "["},
    {"Host": ""},
]


def guarded(host="127.0.0.1", key="", at="127.0.0.1"):
    async def talk(socket):
        await socket.accept()
        await socket.close()

    routes = [Route("/{path:path}", lambda _: PlainTextResponse("in"), methods=["GET", "POST"])]
    app = Starlette(routes=[*routes, WebSocketRoute("/{path:path}", talk)])
    return TestClient(Guard(app, host, key), base_url=f"http://{at}:7862")


def connects(client, headers):
    headers = {name.lower(): value for name, value in headers.items()}
    with suppress(WebSocketDisconnect), client.websocket_connect("ws://127.0.0.1:7862/graphql", headers=headers):
        return True
    return False


@pytest.mark.parametrize("host, key", [("127.0.0.1", ""), ("127.0.0.1", "sesame"), ("0.0.0.0", "sesame")])
def test_foreign_hosts_and_origins_are_refused_on_routes_probes_and_sockets(host, key):
    client = guarded(host, key)
    for headers in FOREIGN:
        assert {client.get(path, headers=KEY | headers).status_code for path in ("/", "/health")} == {403}, headers
        assert not connects(client, KEY | headers), headers
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"}
    for headers in ({}, {"Origin": "http://127.0.0.1:7862"}, {"Host": "[::1]:7862"}, tunnel):
        assert client.post("/graphql?op=Runs", headers=KEY | headers).text == "in" and connects(client, KEY | headers)
    assert client.get("/graphql?query=mutation{launchRun}", headers=KEY).status_code == 403


def test_beyond_loopback_nothing_is_answered_without_the_key(monkeypatch, cli):
    assert guarded("0.0.0.0", at="192.0.2.7").get("/").status_code == 403
    monkeypatch.setenv("MINDXTRAIN_ALLOWED_HOSTS", "Trainer.example, other.example:8443")
    client = guarded("0.0.0.0", "sesame", "192.0.2.7")
    tried = [{}, {"Authorization": "Basic é".encode()}, {"Authorization": "Bearer "}, KEY, LOGIN]
    assert [client.get("/", headers=headers).status_code for headers in tried] == [401, 401, 401, 200, 200]
    assert client.get("/", headers=KEY | {"Host": "trainer.example"}).text == client.get("/health").text == "in"
    assert not connects(client, {})
    assert (refused := cli("ui", "--host", "0.0.0.0")).code == 2 and "MINDXTRAIN_UI_KEY" in refused.err


def test_a_login_proxy_may_pass_on_its_own_name():
    client, proxied = guarded(), {"Host": "ui.example", "Connection": "upgrade"} | LOGIN
    assert client.post("/", headers=proxied | {"Origin": "https://ui.example"}).text == "in"
    assert client.post("/", headers=proxied | {"Origin": "https://a.example"}).status_code == 403
    socket = proxied | {"Upgrade": "websocket"}
    assert [connects(client, socket | {"Origin": f"{each}://ui.example"}) for each in ("https", "http")] == [
        True,
        False,
    ]


def test_a_model_server_needs_a_key_beyond_loopback_and_none_is_in_its_arguments(history, monkeypatch):
    for target in ("local", "llamacpp", "vllm", "sglang"):
        arguments = ["serve", "--to", target, "--host", "0.0.0.0"]
        assert (refused := history(*arguments)).code == 2 and "MINDXTRAIN_SERVE_KEY" in refused.err
        assert history("serve", "--to", target, "--server-arg=--host=0.0.0.0").code == 2
        plan = history(*arguments, "--dry-run", "--server-arg=--api-key=sesame").json
        assert "key" not in json.dumps(plan).lower()
        assert ("mindxtrain_guard.Guard" in plan["argv"]) == (target == "vllm")


def test_a_uvicorn_in_another_program_is_guarded_through_its_environment():
    port, environment = free_port(), os.environ | guard_environment("127.0.0.1", "sesame") | IN_UVICORN
    program = f"import uvicorn, starlette.applications as a; uvicorn.run(a.Starlette(), port={port})"
    with (
        subprocess.Popen([sys.executable, "-c", program], env=environment) as server,
        httpx2.Client(trust_env=False) as session,
    ):
        try:
            codes = None
            while server.poll() is None and not codes:
                time.sleep(0.1)
                with suppress(httpx2.ConnectError):
                    tried = ({}, KEY | FOREIGN[0], KEY)
                    codes = [session.get(f"http://127.0.0.1:{port}", headers=each).status_code for each in tried]
            assert codes == [401, 403, 404]
        finally:
            server.terminate()
