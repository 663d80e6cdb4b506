import os
import re
import signal
import subprocess

import pytest
import yaml

from mindxtrain_assets.clients.http import chat
from mindxtrain_assets.clients.process import cannot_listen, free_port
from mindxtrain_assets.core.hashing import digest_directory
from tests import vllm_stand_in
from tests.support import PROGRAM, REPOSITORY


@pytest.mark.slow
def test_the_deployment_s_command_follows_the_champion_with_only_the_public_key(fleet, tmp_path):
    deployment = next(yaml.safe_load_all((REPOSITORY / "deploy" / "serving.yaml").read_text()))
    (container,), port = deployment["spec"]["template"]["spec"]["containers"], free_port()
    (trusted := tmp_path / "config" / "mindxtrain" / "trusted").mkdir(parents=True)
    (trusted / "signing-key.pub").write_bytes(next(fleet.home.glob("keys/*.pub")).read_bytes())
    own = {"XDG_CONFIG_HOME": str(tmp_path / "config"), "MINDXTRAIN_VLLM": str(vllm_stand_in.install(tmp_path))}
    command = [*PROGRAM, *container["command"][1:], "--host", "127.0.0.1", "--port", str(port)]
    before = digest_directory(fleet.home / "runs")
    with subprocess.Popen(command, env=fleet.environment | own, stderr=subprocess.PIPE, text=True) as server:
        try:
            served = (found[1] for line in server.stderr if (found := re.match(r"(\w+) is served as champion", line)))
            assert next(served) == "two" and digest_directory(fleet.home / "runs") == before
            assert fleet("rollback").code == 0
            assert next(served) == "one"
            asked = {"model": "champion", "messages": [{"role": "user", "content": "note 1: cache"}], "max_tokens": 16}
            assert "topic" in chat(f"http://127.0.0.1:{port}/v1", asked)[0]
        finally:
            os.kill(server.pid, signal.SIGTERM)
    assert server.returncode == 0 and cannot_listen("127.0.0.1", port) is None


def test_the_images_are_pinned_and_copy_files_that_exist():
    text = (REPOSITORY / "Containerfile").read_text() + (REPOSITORY / "deploy" / "postgres.yaml").read_text()
    tags = re.findall(r"docker\.io/\S+:(\S+)", text)
    assert len(tags) == 3 and all(re.match(r"v?\d+\.\d+", tag) for tag in tags)
    copied = [name for line in re.findall(r"^COPY (.*) \S+$", text, re.M) for name in line.split()]
    assert copied and [name for name in copied if not (REPOSITORY / name).exists()] == []
