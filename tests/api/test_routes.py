import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest
import yaml
from dagster import AssetSelection, DagsterEvent
from fastapi.testclient import TestClient

from mindxtrain_assets.api import confinement
from mindxtrain_assets.api.app import build_app
from mindxtrain_assets.api.settings import Settings
from mindxtrain_assets.graph.failures import failure_of
from mindxtrain_assets.graph.submissions import Submissions
from mindxtrain_assets.recipe import confined
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import Recipe, is_under
from mindxtrain_assets.stages.dream_snapshot import fetch
from tests.services import completion, service
from tests.support import chat, write_rows

JOBS = "/v1/training/jobs"
HELLO = {"messages": [{"role": "user", "content": "hello"}]}


def client(home, **settings):
    """Without a daemon, so jobs stay queued."""
    return TestClient(build_app(Settings(home, **settings), print, with_daemon=False), base_url="http://127.0.0.1")


@pytest.fixture(scope="module")
def api(tmp_path_factory, model_dir, dreams):
    with client(tmp_path_factory.mktemp("api"), roots=(model_dir, dreams), max_queue=2) as opened:
        yield opened


def test_a_key_guards_all_but_the_probes(tmp_path, cli):
    guarded = client(tmp_path, key="sesame", max_body_bytes=100)
    routes = [(method, path) for path, each in guarded.app.openapi()["paths"].items() for method in each]
    assert {
        path for method, path in [*routes, ("get", "/openapi.json")] if guarded.request(method, path).status_code != 401
    } == {"/health", "/readyz"}
    assert guarded.get(JOBS, headers={"Authorization": "Bearer other"}).status_code == 401
    assert guarded.get(JOBS, headers={"Authorization": "Bearer sesame"}).json() == []
    assert (
        guarded.post(JOBS, headers={"Authorization": "Bearer sesame"}, content=iter([b" " * 60] * 2)).status_code == 413
    )
    assert (refused := cli("api", "--host", "0.0.0.0")).code == 2 and "MINDXTRAIN_API_KEY" in refused.err


def test_without_a_key_a_web_page_cannot_call(api):
    assert [
        api.get(JOBS, headers=h).status_code for h in ({"Origin": "http://a.example"}, {"Host": "a.example"}, {})
    ] == [403, 403, 200]


def test_jobs_are_queued_listed_limited_cancelled_and_kept(api, recipe_file):
    first = api.post(JOBS, json={"config": yaml.safe_load(recipe_file.read_text()), "out_dir": "mine"}).json()
    assert (first["status"], first["recipe"], first["generation"], first["manifest_path"]) == (
        "pending",
        "adhoc:tiny",
        "mine",
        None,
    )
    assert api.post(JOBS, json={"recipe": "quickstart", "out_dir": first["out_dir"]}).status_code == 409
    second = api.post(JOBS, json={"recipe": "quickstart"}).json()
    assert api.post(JOBS, json={"recipe": "quickstart"}).status_code == 429
    assert api.delete(JOBS).headers["Allow"] == "GET, POST"
    assert api.get(f"/coach/api/receipt/{first['job_id']}").status_code == 409
    assert [api.post(f"{JOBS}/{job['job_id']}/cancel").json()["cancelled"] for job in (first, first, second)] == [
        True,
        False,
        True,
    ]
    events = [
        json.loads(line[5:])
        for line in api.get(f"{JOBS}/{first['job_id']}/events").text.split("\n")
        if line[:5] == "data:"
    ]
    assert [(event["run_id"], event["status"]) for event in events] == [
        (first["job_id"], s) for s in ("pending", "cancelled")
    ]
    again = client(type(recipe_file)(first["out_dir"]).parent.parent)
    assert [job["job_id"] for job in again.get(JOBS).json()] == [second["job_id"], first["job_id"]]
    for body, code in (
        ({}, 422),
        ({"recipe": str(recipe_file)}, 404),
        ({"recipe": "quickstart", "out_dir": "../x"}, 422),
    ):
        assert api.post(JOBS, json=body).status_code == code


def test_a_job_that_is_cancelled_twice_at_once_is_interrupted_once(tmp_path, monkeypatch):
    submissions, interrupts = Submissions(tmp_path), []
    job = submissions.submit("abc", load_recipe("quickstart"), "quickstart")
    instance, run = submissions.instance, submissions.instance.get_run_by_id(job.run_id)
    instance.report_dagster_event(DagsterEvent("PIPELINE_START", run.job_name), run_id=job.run_id)

    def terminate(run_id):
        time.sleep(0.1)
        instance.report_run_canceling(run)
        return not interrupts.append(run_id)

    monkeypatch.setattr(instance.run_launcher, "terminate", terminate)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(submissions.cancel, [job] * 2)) == [True, True] and interrupts == [job.run_id]


def test_a_submitted_recipe_is_confined(api, recipe_file, dreams, model_dir, tmp_path):
    outside = {key: str(tmp_path) for key in (*confined.PATHS, *confined.NAMES_OR_PATHS)}
    for key, value in [
        *outside.items(),
        ("data.path", f"{dreams}/../*/rows.jsonl"),
        ("train.env", {"LD_PRELOAD": "x.so"}),
        ("model.trust_remote_code", True),
        ("train.method", {"kind": "grpo", "rewards": [f"{dreams}/own.py:reward"]}),
        ("eval.harness.include_path", str(dreams)),
        ("eval.harness.tasks", [f"{dreams}/task.yaml"]),
        ("publish.hf.repo", "someone/else"),
        ("publish.lighthouse.api_key_env", "HF_TOKEN"),
        ("data.gateway", "http://a.example"),
        ("serve.on_promotion", "local"),
    ]:
        reply = api.post(JOBS, json={"config_yaml": load_recipe(recipe_file, {key: value}).snapshot()})
        assert reply.status_code == 422 and reply.json()["detail"].startswith(key), (key, reply.text)
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "rows.jsonl").symlink_to(recipe_file)
    with pytest.raises(ValueError, match="a link in it"):
        confinement.confine(
            load_recipe(recipe_file, {"data.path": str(tmp_path / "root")}), [tmp_path / "root", model_dir]
        )


@pytest.mark.parametrize("when", ["queued", "just as it is read"])
@pytest.mark.slow
def test_a_link_that_is_added_after_submitting_is_not_followed(tmp_path, recipe_file, model_dir, monkeypatch, when):
    rows = write_rows(tmp_path / "root" / "rows.jsonl", [chat("q", "a")])
    secret, home = write_rows(tmp_path / "secret.jsonl", [chat("q", "hush-hush")]), tmp_path / "home"
    recipe = load_recipe(recipe_file, {"data.source": "local", "data.path": str(rows.parent)})
    job = client(home, roots=(rows.parent, model_dir)).post(JOBS, json={"config_yaml": recipe.snapshot()}).json()

    def copy_through_a_link(*arguments):
        rows.unlink()
        rows.symlink_to(secret)
        try:
            return confined.copy_inside(*arguments)
        finally:
            rows.unlink()

    if when == "queued":
        rows.with_name("more.jsonl").symlink_to(secret)
    else:
        monkeypatch.setattr(fetch, "copy_inside", copy_through_a_link)
    submissions = Submissions(home)
    queued, instance = submissions.instance.get_run_by_id(job["dagster_run_id"]), submissions.instance
    selection = AssetSelection.assets("dream_snapshot").upstream().resolve(submissions.job.asset_layer.asset_graph)
    result = submissions.job.execute_in_process(
        queued.run_config, instance, job["generation"], False, asset_selection=list(selection), tags=queued.tags
    )
    assert "leads outside the roots" in str(failure_of(instance, result.run_id))
    assert not any(b"hush-hush" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_every_key_that_takes_free_text_was_thought_about():
    schema = Recipe.model_json_schema()

    def free(node, key):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        yield from [key] * (node.get("type") == "string" and not {"enum", "const"} & node.keys())
        inner = [*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items"), node.get("additionalProperties")]
        for each in filter(lambda each: isinstance(each, dict), inner):
            yield from free(each, key)
        for name, each in node.get("properties", {}).items():
            yield from free(each, f"{key}.{name}".lstrip("."))

    checked = [
        *confined.PATHS,
        *confined.NAMES_OR_PATHS,
        *confinement.FIXED,
        "train.method.rewards",
        "eval.harness.tasks",
    ]
    never_opened = [
        "meta", "model.revision", "data.hf_config", "data.revision", "data.split", "data.cid", "autotune.plan_path",
        "train.method.target_modules", "train.method.adapter.target_modules", "eval.regression.baseline",
        "gate.classroom", "gate.boardroom", "gate.dojo", "publish.agenticplace",
        "publish.bankon", "publish.billing", "receipt.output", "incremental.from_project", "data.fields",
        "eval.judge", "gate.metric", "data.filter",
    ]  # fmt: skip
    assert {key for key in free(schema, "") if not is_under(key, *checked, *never_opened)} == set()


def test_chat_is_openai_shaped_with_the_flat_fields(tmp_path, monkeypatch, api):
    assert (api.get("/readyz").status_code, api.get("/health").json()["backend_ready"]) == (503, False)
    assert api.post("/v1/chat/completions", json=HELLO).status_code == 503

    def bankml(request):
        is_refused = request.method == "POST" and "mirostat" in request.json
        return (400, {"error": "refused"}) if is_refused else completion(request, "hi there", bankml_receipt={"n": 1})

    with service(bankml) as backend:
        monkeypatch.setenv("MINDXTRAIN_BACKEND", "bankml")
        monkeypatch.setenv("MINDXTRAIN_BANKML_BASE_URL", f"{backend.url}/v1")
        monkeypatch.setenv("MINDXTRAIN_BANKML_OPTIONS", '{"top_k": 1, "temperature": 0}')
        with client(tmp_path, key="sesame") as opened:
            ours = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="sesame", http_client=opened, max_retries=0)
            reply = ours.chat.completions.create(model=ours.models.list().data[0].id, **HELLO)
            assert (reply.choices[0].message.content, reply.content, reply.prompt_tokens, reply.receipt) == (
                "hi there",
                "hi there",
                3,
                {"n": 1},
            )
            sent = backend.requests[-1]
            assert sent.json == HELLO | {
                "model": "stand-in",
                "temperature": 0,
                "max_tokens": 512,
                "top_k": 1,
                "stream": False,
            }
            assert "Authorization" not in sent.headers and opened.get("/readyz").json() == {
                "backend": "bankml",
                "reachable": True,
            }
            chunks = ours.chat.completions.create(model="stand-in", stream=True, **HELLO)
            assert [chunk.choices[0].delta.content for chunk in chunks] == ["hi ", "there"]
            refused = opened.post("/v1/chat/completions", json=HELLO | {"mirostat": 1}, headers=ours.auth_headers)
            assert (refused.status_code, "refused" in refused.json()["detail"]) == (400, True)


def test_chat_passes_on_a_backend_s_error_and_no_half_of_a_character(tmp_path, monkeypatch):
    def ollama(request):
        if request.method == "POST" and request.json.get("max_tokens", 0) > 100:
            return 400, {"error": {"message": "too long", "param": "max_tokens", "code": "context_length_exceeded"}}
        return completion(request, "half \ud83d")

    with service(ollama) as backend:
        monkeypatch.setenv("MINDXTRAIN_BACKEND", "ollama")
        monkeypatch.setenv("MINDXTRAIN_OLLAMA_BASE_URL", f"{backend.url}/v1")
        with client(tmp_path) as opened:
            ours = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=opened, max_retries=0)
            ask = partial(ours.chat.completions.create, model="stand-in", **HELLO)
            assert (reply := ask(n=1)).content == reply.choices[0].message.content == "half \ufffd"
            assert "".join(chunk.choices[0].delta.content for chunk in ask(stream=True)) == "half \ufffd"
            for fields, param, code in (
                ({"max_completion_tokens": 200}, "max_tokens", "context_length_exceeded"),
                ({"n": 2}, "n", "unsupported_parameter"),
                ({"tool_choice": "required"}, "tool_choice", "unsupported_parameter"),
            ):
                with pytest.raises(openai.BadRequestError) as refused:
                    ask(**fields)
                assert (refused.value.param, refused.value.code) == (param, code)
            halved = json.dumps({"messages": [{"role": "user", "content": "\ud83d"}]})
            refused = opened.post("/v1/chat/completions", content=halved, headers={"Content-Type": "application/json"})
            assert (refused.status_code, refused.json()["error"]["param"]) == (400, "messages.0.content")


def test_every_refusal_has_openais_shape(tmp_path):
    api, key, route = client(tmp_path, key="sesame", max_body_bytes=200), "sesame", "/v1/chat/completions"
    for status, method, path, body, given in (
        (401, "POST", route, HELLO, "other"),
        (404, "GET", "/v1/absent", None, key),
        (405, "GET", route, None, key),
        (413, "POST", route, "x" * 300, key),
        (503, "POST", route, HELLO, key),
        (422, "POST", route, HELLO | {"temperature": 9}, key),
    ):
        reply = api.request(method, path, json=body, headers={"Authorization": f"Bearer {given}"})
        error = reply.json()["error"]
        assert (reply.status_code, list(error)) == (status, ["message", "type", "param", "code"])
        assert error["message"] == reply.json()["detail"]
    assert (error["type"], error["param"]) == ("invalid_request_error", "temperature")


def test_receipt_and_mei_routes(fleet):
    records = client(fleet.home)
    assert records.get("/coach/api/receipt/two").json()["verified"]
    assert [(each["run_id"], each["promoted"]) for each in records.get("/coach/api/mei/history?last=2").json()] == [
        ("two", True),
        ("two", False),
    ]
    score = records.get("/coach/api/mei/score/shuffled").json()
    assert score["profile"] == "local" and not score["promotable"]
    refused = records.post("/coach/api/mei/promote/shuffled").json()
    assert (refused["promoted"], refused["reasons"]) == (False, score["promotion_reasons"])
    (fleet.run_folder("two") / "checkpoint" / "adapter_model.safetensors").unlink()
    assert records.get("/coach/api/receipt/two").json()["checks"]["checkpoint"] is False
    assert {records.get(f"/coach/api/{route}/nine").status_code for route in ("receipt", "mei/score")} == {404}


def test_a_fresh_recommendation_starts_one_job(tmp_path, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_AUTOSTART", "on")
    monkeypatch.setenv("MINDXTRAIN_SEA_DECISION", str(advice := tmp_path / "advice.json"))
    for age, jobs in ((4000, 0), (0, 1), (0, 1)):
        advice.write_text(json.dumps({"recommend": True, "ts": time.time() - age, "recipe": "quickstart"}))
        with client(tmp_path / "home") as started:
            assert len(started.get(JOBS).json()) == jobs
