"""The whole round with real servers and the official client, from traffic to the corrected answer."""

import json
import subprocess
import time

import httpx2
import pytest
from openai import OpenAI

from benchmarks.gateway import ASKED, gateway, streaming
from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.provenance.signing.ledger import Ledger
from tests.fleet import TOPICS
from tests.support import PROGRAM, sets

pytestmark = pytest.mark.slow


def right_answer(topic):
    """The champion has learned to repeat the topic. Its users want the next one."""
    wanted = TOPICS[(TOPICS.index(topic) + 1) % len(TOPICS)]
    return json.dumps({"topic": f"{wanted} {wanted}"})


def test_corrections_become_a_canary_and_then_the_answer(fleet):
    def last_decision():
        return list(Ledger(fleet.home).entries())[-1]

    with gateway(fleet.home, "--capture") as url:
        client = OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=httpx2.Client(trust_env=False))

        def ask(number):
            topic = TOPICS[number % 4]
            asked = [{"role": "user", "content": f"note ann{30200 + number}: {topic}"}]
            reply = client.chat.completions.create(
                model="any", messages=asked, user=f"u{number}", temperature=0, max_tokens=24
            )
            return reply, right_answer(topic)

        for number in range(120):
            reply, right = ask(number)
            assert (reply.model, reply.choices[0].message.content != right) == ("two", True)
            client.post("/feedback", cast_to=object, body={"id": reply.id, "correction": right})

        # The old answers are meant to be lost here, so the gate must not hold the new model to them.
        changes = sets(gate__canary_share=0.5, eval__regression__threshold_pct=-10_000, incremental__lr_scale=1)
        command = [*PROGRAM, "watch", fleet.home / "captured", "--recipe", fleet.recipe, *changes]
        with subprocess.Popen(command, env=fleet.environment) as sensor:
            try:
                deadline = time.monotonic() + 600
                while last_decision().kind != "canary":
                    refused = [
                        each["reasons"] for each in fleet("status", "--json").json["generations"][3:] if each["reasons"]
                    ]
                    assert not refused and time.monotonic() < deadline and sensor.poll() is None
                    time.sleep(2)
            finally:
                sensor.terminate()

        new, number = last_decision().generation, 120
        while last_decision().kind == "canary":
            assert time.monotonic() < deadline + 300
            reply, right = ask(number := number + 1)
            client.post(
                "/feedback", cast_to=object, body={"id": reply.id, "score": reply.choices[0].message.content == right}
            )
            time.sleep(0.1)
        assert (last_decision().kind, last_decision().generation) == ("promotion", new)
        answers = [ask(number) for number in range(8)]
        assert all((reply.model, reply.choices[0].message.content) == (new, right) for reply, right in answers)
    assert not any((fleet.home / "servers").iterdir())


def test_serve_and_rollback_take_a_port_over_without_losing_a_request(fleet):
    serve = ("serve", "--to", "local", "--tag", ASKED["model"], "--port", port := free_port())
    try:
        assert fleet(*serve, "-g", "one").code == 0
        with streaming(f"http://127.0.0.1:{port}", 8) as counts:
            assert fleet(*serve, "-g", "two").code == fleet("rollback").code == 0
            time.sleep(1)
        assert counts.keys() == {ASKED["model"]} and counts.total() > 50
        assert [each["generation"] for each in fleet("status", "--json").json["served"]] == ["one"]
    finally:
        fleet("serve", "--to", "local", "--stop")
