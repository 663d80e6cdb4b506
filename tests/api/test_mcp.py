"""With the SDK's own client."""

import json
import time

import anyio
import anyio.from_thread
import httpx2
import pytest
from fastapi.testclient import TestClient
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from mindxtrain_assets.api.app import build_app
from mindxtrain_assets.api.mcp.marking import NOTICE
from mindxtrain_assets.api.mcp.server import build_server, lazy_queue
from mindxtrain_assets.api.settings import Settings
from tests.support import PROGRAM, chat, write_rows

DECISIONS = {"promote", "rollback", "publish", "forget"}


def server_of(home, **settings):
    return build_server(own := Settings(home, **settings), lazy_queue(own))


def outcome(result):
    """A tool's JSON, or the text of its error."""
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


def tools_of(server):
    async def listed():
        async with Client(server) as client:
            return {tool.name: tool for tool in (await client.list_tools()).tools}

    return anyio.run(listed)


def call(server, tool, **arguments):
    async def called():
        async with Client(server) as client:
            return outcome(await client.call_tool(tool, arguments))

    with anyio.from_thread.start_blocking_portal() as portal:  # Playwright's tests have a loop in this thread.
        return portal.call(called)


def over_http(url, key):
    headers = {"Authorization": f"Bearer {key}"}
    return streamable_http_client(url, http_client=httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120))


def test_decisions_exist_only_where_they_are_allowed(tmp_path):
    tools = tools_of(server := server_of(tmp_path))
    assert not DECISIONS & set(tools) and all(tool.description for tool in tools.values())
    writing = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert writing == {"start_generation", "cancel_generation"}
    assert "Unknown tool" in call(server, "rollback")
    assert "--allow promote" in call(server, "start_generation", overrides={"gate.promote": "always"})
    assert set(tools_of(server_of(tmp_path, allowed=("forget",)))) - set(tools) == {"forget"}


def test_questions_are_answered_and_row_text_is_marked_as_data(fleet):
    server, row = server_of(fleet.home), fleet.first_trained_by("two")[0]
    assert call(server, "status")["champion"] == "two" and "quickstart" in call(server, "recipes")["recipes"]
    assert "quickstart" in call(server, "recipes", name="quickstar")
    found = call(server, "search_rows", text=(text := row["messages"][0]["content"]))
    assert found["notice"] == NOTICE and text in found["untrusted_data"][0]["excerpt"]
    assert call(server, "trace_row", row_id=row["row_id"][:8])["untrusted_data"]["generations"] == ["two"]
    evaluated = call(server, "evaluation", generation="two", samples=2)
    assert len(evaluated["untrusted_data"]) == 2 and evaluated["gate"]["verdict"] == "better"
    assert call(server, "compare", first="one", second="two")["scores"]
    assert call(server, "verify", generation="one")["verified"]
    (changed := fleet.run_folder("one") / "autotune_plan.json").unlink()
    changed.write_text("{}")
    assert "autotune_plan.json" in str(call(server, "verify", generation="one")["problems"])
    assert "three" in call(server, "verify", generation="three")


def test_data_and_recipes_are_confined_and_a_job_is_queued_followed_and_cancelled(tmp_path):
    (inside := tmp_path / "in").mkdir()
    for folder in (inside, tmp_path):
        write_rows(folder / "rows.jsonl", [chat("a", "b"), chat("c", "d"), {"messages": []}])
    server = server_of(tmp_path / "home", roots=(inside,))
    checked = call(server, "check_data", data=str(inside))
    assert (checked["rows_kept"], checked["untrusted_data"]["rejected"][0]["line"]) == (2, 3)
    for tool in ("check_data", "start_generation"):
        for path in (tmp_path / "rows.jsonl", tmp_path / "absent", inside / ".."):
            assert "outside the roots" in call(server, tool, data=str(path))
        assert "may not run code" in call(server, tool, data=str(inside), overrides={"data.transforms": ["os:system"]})
        assert "no such recipe" in call(server, tool, data=str(inside), recipe=str(tmp_path / "rows.jsonl"))
    job = call(server, "start_generation", data=str(inside), name="mine")
    assert call(server, "follow_generation", job_id=job["job_id"])["status"] == "pending"
    assert call(server, "cancel_generation", job_id=job["job_id"])["cancelled"]
    assert call(server, "follow_generation", job_id=job["job_id"], wait_seconds=5)["status"] == "cancelled"
    assert "No job" in call(server, "follow_generation", job_id="../x")


def test_the_route_has_the_apis_key_and_limits(tmp_path):
    app = build_app(Settings(tmp_path, key="sesame", max_body_bytes=200, has_mcp=True), print, with_daemon=False)
    asked, own = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, {"Authorization": "Bearer sesame"}
    with TestClient(app, base_url="http://127.0.0.1", headers={"Accept": "application/json, text/event-stream"}) as web:
        tried = ({}, own | {"Origin": "http://a.example"}, own)
        assert [web.post("/mcp", json=asked, headers=each).status_code for each in tried] == [401, 403, 200]
        assert web.post("/mcp", json=asked | {"x": "x" * 200}, headers=own).status_code == 413


@pytest.mark.slow
def test_an_agent_over_stdio_trains_chats_and_decides(fleet):
    flags = ["--root", "/", *(f"--allow={name}" for name in DECISIONS)]
    program = StdioServerParameters(command=str(PROGRAM[0]), args=[*PROGRAM[1:], "mcp", *flags], env=fleet.environment)

    async def agent():
        async with Client(program) as client:

            async def use(tool, **arguments):
                return outcome(await client.call_tool(tool, arguments))

            row = fleet.first_trained_by("two")[0]
            said = await use("chat", messages=row["messages"][:-1], max_tokens=24)
            assert (said["model"], said["untrusted_data"]) == ("two", row["messages"][-1]["content"])
            assert (await use("rollback"))["champion"] == "one"
            assert (await use("promote", generation="two"))["champion"] == "two"
            assert "--force" in await use("promote", generation="--force")
            assert (await use("forget", row_ids=[row["row_id"]]))["untrusted_data"]["champion"] == "one"
            assert "forgotten row" in await use("chat", messages=row["messages"][:-1], generation="two")
            assert "forgotten row" in await use("publish", generation="two")
            job = await use(
                "start_generation", recipe_yaml=fleet.recipe.read_text(), overrides={"gate.promote": "never"}
            )
            deadline = time.monotonic() + 400
            while job["status"] in ("pending", "running") and time.monotonic() < deadline:
                job = await use("follow_generation", job_id=job["job_id"], wait_seconds=10)
            assert job["status"] == "succeeded", job
            assert (await use("verify", generation=job["generation"]))["verified"]

    anyio.run(agent)
