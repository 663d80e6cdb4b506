import shutil
import socket

import pytest

from mindxtrain_assets.clients.http import send
from mindxtrain_assets.clients.process import cannot_listen, free_port
from tests.support import Program

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("ollama"), reason="ollama is not on PATH")]


def test_it_starts_and_stops_its_own_ollama_and_no_other(tmp_path, monkeypatch):
    cli, other, port = Program(tmp_path / "home"), Program(tmp_path / "other"), free_port()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{port}")
    with socket.create_server(("127.0.0.1", port)):
        assert "Cannot listen" in cli("ollama", "start").err
    try:
        assert [cli("ollama", "start", "--json").json["started"] for _ in range(2)] == [True, False]
        assert not other("ollama", "stop", "--json").json["stopped"]
        assert send("GET", f"http://127.0.0.1:{port}/api/version")["version"]
    finally:
        assert cli("ollama", "stop", "--json").json["stopped"]
    assert not cannot_listen("127.0.0.1", port)
