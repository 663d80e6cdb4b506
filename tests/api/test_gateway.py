"""The gateway, before stand-ins for its model servers. tests/programs/test_loop.py has the real ones."""

import asyncio
import contextlib
import random
import threading
import time

import httpx2
import pytest
import uvicorn

from benchmarks import canary
from benchmarks.gateway import streaming, swap
from mindxtrain_assets.api.gateway.app import build_gateway
from mindxtrain_assets.api.gateway.roster import Arm, Roster
from mindxtrain_assets.api.gateway.wanted import Wanted
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.registry import decisions
from mindxtrain_assets.registry.captured import Captured, captured_files
from mindxtrain_assets.release.server.app import build_app
from mindxtrain_assets.release.serving.chat_backend import Backend
from tests.support import holding


def run_in_a_thread(app):
    server = uvicorn.Server(uvicorn.Config(app, port=free_port(), log_level="error", timeout_graceful_shutdown=1))
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    while not server.started:
        time.sleep(0.01)
    return server, thread, f"http://127.0.0.1:{server.config.port}"


class StandIn:
    """Answers with its name."""

    served_as, key = "model", ""

    def __init__(self, name, is_broken=False):
        async def chunks():
            for delta, ending in (({"content": name}, None), ({}, "stop")):
                await asyncio.sleep(0.03)
                yield {
                    "id": "theirs",
                    "model": "model",
                    "choices": [{"index": 0, "delta": delta, "finish_reason": ending}],
                }

        async def answer(request):
            assert not is_broken
            choice = {"index": 0, "message": {"role": "assistant", "content": name}, "finish_reason": "stop"}
            return chunks() if request.stream else {"choices": [choice]}

        self.server, self.thread, url = run_in_a_thread(build_app("model", answer, "127.0.0.1"))
        self.url = f"{url}/v1"

    def is_running(self):
        return self.thread.is_alive()

    def stop(self):
        self.server.should_exit = self.server.force_exit = True
        self.thread.join()


@contextlib.contextmanager
def gateway(home, start=lambda model: StandIn(model.name), capture=False, teacher=None):
    hosted = teacher and Arm("teacher", Backend("teacher", teacher.url, model="model"))
    app = build_gateway(
        Settings(home), Roster(home, Wanted(), start, print, hosted), Captured(home) if capture else None
    )
    server, thread, url = run_in_a_thread(app)
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as web:

        def ask(text="Hello", **more):
            reply = web.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": text}], **more})
            return reply.raise_for_status().json()

        web.ask, web.url, web.judge = ask, url, lambda **given: web.post("/v1/feedback", json=given)
        try:
            yield web
        finally:
            server.should_exit = True
            thread.join()


def test_no_request_fails_through_twenty_swaps_and_servers_that_are_killed(fleet):
    started = []

    def start(model):
        started.append(server := StandIn(model.name))
        if len(started) == 4:
            server.stop()
        return server

    with gateway(fleet.home, start) as web:
        with streaming(web.url, 20) as counts:
            assert web.ask()["content"] == "two"
            swap(fleet.home, web.url, 20)
        started[-1].stop()
        assert web.ask()["content"] == "two"
        assert 'mindxtrain_gateway_requests_total{model="one",outcome="answered"}' in web.get("/metrics").text
    assert counts.keys() == {"one", "two"} and not any(server.is_running() for server in started)


def test_a_tainted_model_gives_no_further_answer(fleet):
    new, old = (fleet.first_trained_by(name)[0]["row_id"] for name in ("two", "one"))
    with gateway(fleet.home, lambda model: time.sleep(0.3) or StandIn(model.name)) as web:
        answers = [web.ask()["content"]]
        for row in (new, old):
            Ledger(fleet.home).append("tombstone", row_id=row)
            answers.append(web.ask()["content"])
    assert answers == ["two", "one", "base"]


def test_only_judged_answers_and_a_teacher_s_become_rows_and_a_purge_reaches_them(fleet, tmp_path):
    with gateway(fleet.home) as web:
        assert web.judge(id=web.ask()["id"], correction="No.").status_code == 409
    assert not holding(fleet.home, "Hello")
    with gateway(fleet.home, capture=True) as web:
        ids = {text: web.ask(text, user=f"{text} user")["id"] for text in ("unjudged", "good", "bad", "wrong")}
        for text, said in {"good": {"score": True}, "bad": {"score": 0}, "wrong": {"correction": "Right."}}.items():
            assert web.judge(id=ids[text], **said).json()["stored"]
        refused = [
            {"id": "../x", "score": 1},
            {"id": ids["bad"]},
            {"id": ids["bad"], "score": 5},
            {"id": ids["bad"], "correction": " "},
        ]
        assert [web.judge(**said).status_code for said in refused] == [404, 422, 422, 422]
        reads = {read.metadata.user.split()[0]: read for path in captured_files(fleet.home) for read in read_rows(path)}
        assert reads["unjudged"].cause == "unjudged" and reads["good"].metadata.model == "two"
        assert [reads[text].conversation.get("label") for text in ("good", "bad")] == [None, False]
        pair = reads["wrong"].conversation
        assert (pair["messages"][-1]["content"], pair["rejected"][0]["content"]) == ("Right.", "two")
        assert (
            fleet("audit", "forget", "--subject", "user=wrong user", "--search", "unjudged", "--purge", "--yes").code
            == 0
        )
        web.ask("again", user="wrong user")
        assert len(list(captured_files(fleet.home))) == 2 and not holding(fleet.home, "wrong user")
    with gateway(tmp_path / "new", capture=True, teacher=StandIn("hosted")) as web, streaming(web.url, 1) as counts:
        while not counts:
            time.sleep(0.05)
    assert next(read_rows(next(captured_files(tmp_path / "new")))).conversation["messages"][-1]["content"] == "hosted"


@pytest.mark.parametrize(
    ("liked", "is_broken", "kind"),
    [("two", False, "promotion"), ("one", False, "withdrawal"), ("", True, "withdrawal")],
)
def test_a_canary_is_sticky_and_is_decided_on_by_feedback_and_errors(fleet, liked, is_broken, kind):
    decisions.rollback(fleet.home)
    decisions.promote(RunFolder(fleet.home, "two"), canary_share=0.5)
    assert fleet.states()["two"] == "canary"
    with gateway(fleet.home, lambda model: StandIn(model.name, is_broken and model.name == "two")) as web:
        for number in range(500):
            first, second = (web.ask(user=f"user {number}") for _ in range(2))
            if (last := list(Ledger(fleet.home).entries())[-1]).kind != "canary":
                break
            assert number < 10 or first["content"] == second["content"]
            if liked:
                web.judge(id=first["id"], score=first["content"] == liked)
        assert last.kind == kind and last.details["canary"]["answered"]["pairs"] > 4
        assert {web.ask(user=f"user {n}")["content"] for n in range(20)} == {liked or "one"}


def test_a_model_that_is_no_better_is_seldom_promoted_however_often_one_looks():
    def promoted(chance, trials):
        return sum(canary.trial(chance, random.Random(seed), 300)[0] == "promoted" for seed in range(trials)) / trials

    assert promoted(canary.INCUMBENT, 200) <= 0.05 and promoted(0.95, 20) == 1
