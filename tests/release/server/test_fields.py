"""Each field of a request is obeyed by a real tiny model, or refused in OpenAI's shape."""

import io
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Literal

import jsonschema
import numpy as np
import openai
import pydantic
import pytest
import torch
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from PIL import Image

from mindxtrain_assets.data.reading.images import to_uri
from mindxtrain_assets.model.engine.isolated import IsolatedRunner
from mindxtrain_assets.model.engine.loading import load_model
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.release.server import scheduler
from mindxtrain_assets.release.server.request import ChatRequest
from mindxtrain_assets.release.server.sampling import Sampler
from mindxtrain_assets.release.server.stock import StockDecoder
from tests.release.server.serving import HELLO, WITH_TOOLS, engine_for, served, tool
from tests.support import chat, save_model, save_tokenizer
from tests.tasks import as_uri, save_seeing_model

TIDE = tool("tide", port={"enum": ["Brest", "Cork"]})
MOON = tool("moon", is_full={"type": "boolean"})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tokenizer(save_model(tmp_path_factory.mktemp("model"), tie_word_embeddings=False), WITH_TOOLS)


@pytest.fixture(scope="module")
def server(folder):
    with served(engine_for(folder)) as client:
        yield client


@torch.no_grad()
def stock(folder, encoder, most=16, bend=lambda logits, made: logits, messages=HELLO):
    """The greedy answer of stock Transformers, and the log-probabilities at each of its tokens."""
    model, made, logs = load_model(folder, Execution(attention_path="isolated")), [], []
    while len(made) < most and not set(made) & set(encoder.stop_tokens):
        logits = model(torch.tensor([encoder.prompt_tokens(messages) + made])).logits[0, -1]
        logs.append(logits.log_softmax(-1))
        made.append(int(bend(logits.clone(), made).argmax()))
    return made, logs


def test_the_default_answer_is_greedy_whole_or_streamed_and_counts_its_tokens(server, folder):
    encoder = server.engine.encoder
    reply, expected = server.ask(), encoder.decode(stock(folder, encoder)[0])
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (expected, "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(encoder.prompt_tokens(HELLO)), 16)
    assert server.ask(max_tokens=None, max_completion_tokens=3).usage.completion_tokens == 3
    *chunks, last = server.ask(stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
    assert (last.choices, last.usage, chunks[0].choices[0].delta.role) == ([], reply.usage, "assistant")
    assert all(chunk.choices and not chunk.usage for chunk in server.ask(stream=True))
    assert [model.id for model in server.openai.models.list()] == [server.openai.models.retrieve("tiny").id] == ["tiny"]


def test_clients_at_once_get_what_each_gets_alone(server):
    asked = [
        {"messages": [{"role": "user", "content": f"note {n}"}], "temperature": n % 2, "seed": n} for n in range(8)
    ]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda fields: server.text(**fields), asked))
    assert together == [server.text(**fields) for fields in asked] and len(set(together)) == 8


def test_sampling_follows_the_seed_and_narrows_to_greedy(server):
    def texts(**fields):
        return [choice.message.content for choice in server.ask(n=3, temperature=1, **fields).choices]

    assert texts(seed=1) == texts(seed=1) != texts(seed=-1) and len({*texts(seed=1), *texts(), *texts()}) == 9
    for narrow in ({"top_p": 0}, {"top_p": 1e-6}, {"extra_body": {"top_k": 1}}, {"extra_body": {"min_p": 1}}):
        assert texts(**narrow) == [server.text()] * 3
    assert server.text(top_p=0.9, seed=1) != server.text() == server.text(temperature=1e-30)
    streamed = ["", "", ""]
    for chunk in server.ask(n=3, temperature=1, seed=1, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert streamed == texts(seed=1)


@pytest.mark.parametrize(
    ("fields", "weights"),
    [
        ({"temperature": 1}, [4, 3, 2, 1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"top_k": 3}, [4, 3, 2, 0]),
        ({"top_p": 0.65}, [4, 3, 0, 0]),
        ({"min_p": 0.4}, [4, 3, 2, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_should_be(fields, weights):
    sampler = Sampler(ChatRequest(messages=HELLO, seed=0, **fields), 0)
    counts = Counter(sampler.choose(np.log([0.4, 0.3, 0.2, 0.1])) for _ in range(3000))
    assert [counts[token] / 3000 for token in range(4)] == pytest.approx(np.divide(weights, sum(weights)), abs=0.03)
    assert counts.keys() == {token for token in range(4) if weights[token]}


@pytest.mark.parametrize(("frequency", "presence"), [(0, 0), (0.7, 0), (0, 2), (-1, 0.5)])
def test_bias_and_penalties_follow_openai_s_formula(server, folder, frequency, presence):
    def bend(logits, made):
        logits[[300, 301]] += 3
        for token, count in Counter(made).items():
            logits[token] -= frequency * count + presence
        return logits

    fields = {"logit_bias": {"300": 3, "301": 3}, "frequency_penalty": frequency, "presence_penalty": presence}
    encoder = server.engine.encoder
    assert server.text(**fields) == encoder.decode(stock(folder, encoder, bend=bend)[0]) != server.text()


def test_logprobs_are_the_model_s_own_and_their_bytes_spell_the_answer(server, folder):
    made, logs = stock(folder, server.engine.encoder)
    choice = server.ask(logprobs=True, top_logprobs=3).choices[0]
    tokens = choice.logprobs.content
    assert [each.logprob for each in tokens] == pytest.approx([float(each.max()) for each in logs], abs=1e-3)
    assert [each.logprob for each in tokens[0].top_logprobs] == pytest.approx(logs[0].topk(3).values.tolist(), abs=1e-3)
    assert bytes(byte for each in tokens for byte in each.bytes).decode(errors="replace") == choice.message.content
    chunks = [chunk.choices[0].logprobs for chunk in server.ask(logprobs=True, stream=True)]
    assert [each.top_logprobs for chunk in chunks if chunk for each in chunk.content] == [[]] * len(made)


def test_a_response_format_holds_even_a_random_model(server):
    class Verdict(pydantic.BaseModel):
        word: Literal["yes", "nö"]
        is_sure: bool

    asked = {"model": "tiny", "messages": HELLO, "response_format": Verdict, "temperature": 1, "n": 4, "seed": 0}
    assert all(each.message.parsed for each in server.openai.chat.completions.parse(**asked).choices)
    closing = server.engine.encoder.tokenizer.convert_tokens_to_ids("}")
    assert json.loads(server.text(response_format={"type": "json_object"}, logit_bias={str(closing): 100})) == {}


def test_a_forced_call_fits_its_function_and_can_be_sent_back(server):
    def calls(choice):
        reply = server.ask(tools=[TIDE, MOON], tool_choice=choice, max_tokens=60, temperature=2, n=8, seed=0)
        assert {each.finish_reason for each in reply.choices} == {"tool_calls"}
        return [each.message for each in reply.choices]

    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in (TIDE, MOON)}
    functions = [message.tool_calls[0].function for message in calls("required")]
    for function in functions:
        jsonschema.validate(json.loads(function.arguments), schemas[function.name])
    assert {function.name for function in functions} == {"tide", "moon"}
    named = calls({"type": "function", "function": {"name": "moon"}})
    assert {(each.content, each.tool_calls[0].function.name) for each in named} == {(None, "moon")}
    result = {"role": "tool", "tool_call_id": named[0].tool_calls[0].id, "content": "high"}
    assert server.text(messages=[*HELLO, named[0], result], tools=[TIDE, MOON])
    assert server.text(tools=[TIDE], tool_choice="none") == server.text()


IMAGE = {"type": "image_url", "image_url": {"url": to_uri(b"x")}}
REFUSED = [
    ("temperature", {"temperature": 3}),
    ("temperature", {"temperature": "1"}),
    ("temprature", {"temprature": 1}),
    ("n", {"n": 0}),
    ("stop.0", {"stop": ""}),
    ("store", {"store": True}),
    ("max_tokens", {"max_tokens": 2, "max_completion_tokens": 3}),
    ("max_tokens", {"max_tokens": 1024}),
    ("logit_bias", {"logit_bias": {"640": 1}}),
    ("logit_bias.a", {"logit_bias": {"a": 1}}),
    ("top_logprobs", {"top_logprobs": 2}),
    ("stream_options", {"stream_options": {"include_usage": True}}),
    ("tool_choice", {"tool_choice": "required"}),
    ("tool_choice", {"tool_choice": "any"}),
    ("tool_choice", {"tools": [TIDE], "tool_choice": {"type": "function", "function": {"name": "moon"}}}),
    ("tools", {"tools": [{"type": "function", "function": {"name": "f", "strict": True}}]}),
    ("response_format", {"response_format": {"type": "json_schema"}}),
    ("response_format", {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "word"}}}}),
    ("response_format", {"response_format": {"type": "json_object"}, "tools": [TIDE]}),
    ("messages", {"messages": []}),
    ("messages.0", {"messages": [{"role": "user"}]}),
    ("messages", {"messages": [{"role": "user", "content": "a " * 2000}], "stream": True}),
    ("messages", {"messages": [{"role": "user", "content": "a" * 300_000}]}),
    ("messages", {"messages": [{"role": "user", "content": [IMAGE]}]}),
    ("messages.0.content", {"messages": [{"role": "user", "content": "half \ud83d"}]}),
    ("stop", {"stop": "\ude00"}),
]


@pytest.mark.parametrize(("param", "fields"), REFUSED, ids=[param for param, _ in REFUSED])
def test_what_cannot_be_obeyed_is_refused_by_name(server, param, fields):
    reply = server.http.post("/chat/completions", content=json.dumps({"messages": HELLO} | fields))
    error = reply.json()["error"]
    assert (reply.status_code, error["param"], error["type"]) == (400, param, "invalid_request_error")
    assert error["message"].startswith(f"{param}: ")


def test_the_official_client_reads_each_refusal(server, monkeypatch):
    for field in CompletionCreateParamsStreaming.__annotations__.keys() - ChatRequest.model_fields.keys():
        with pytest.raises(openai.BadRequestError) as refused:
            server.ask(extra_body={field: "x"})
        assert (refused.value.param, refused.value.code) == (field, "unsupported_parameter")
    with pytest.raises(openai.BadRequestError) as refused:
        server.ask(max_tokens=5000)
    assert refused.value.code == "context_length_exceeded"
    with pytest.raises(openai.NotFoundError, match="only tiny"):
        server.ask(extra_body={"model": "other"})
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        server.openai.embeddings.create(model="tiny", input="a")
    with pytest.raises(openai.PermissionDeniedError):
        server.ask(extra_headers={"Origin": "http://a.example"})
    for body in (b"[]", b"{", b'{"messages": "\xff"}', b"[" * 100_000):
        assert server.http.post("/chat/completions", content=body).status_code == 400
    monkeypatch.setattr(scheduler, "MOST_CHOICES", 2)
    with pytest.raises(openai.RateLimitError):
        server.ask(n=3)


def test_tools_that_the_template_would_drop_are_refused(model_dir):
    with served(engine_for(model_dir)) as plain, pytest.raises(openai.BadRequestError, match="leaves out the tools"):
        plain.ask(tools=[TIDE])


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_cancels_its_answer(server, monkeypatch, stream):
    decoder, began, cancelled, seen = server.engine.scheduler.decoder, threading.Event(), threading.Event(), []

    def endless():
        (choice,) = server.engine.scheduler.choices.values()
        seen.append(choice)
        began.set()
        while not (choice.is_over or cancelled.wait(0.01)):
            pass
        cancelled.set()
        return []

    with monkeypatch.context() as patch:
        patch.setattr(decoder, "step", endless)
        body = json.dumps({"messages": HELLO, "stream": stream})
        connection = HTTPConnection(server.http.base_url.host, server.http.base_url.port)
        connection.request("POST", "/v1/chat/completions", body)
        assert began.wait(60)
        connection.close()
        was_cancelled = cancelled.wait(60)
        cancelled.set()
    assert was_cancelled and server.text() and seen[0].request.answer == []


def test_a_step_that_fails_is_a_500_that_logs_no_prompt(server, monkeypatch, caplog):
    def fail():
        raise RuntimeError(HELLO[0]["content"])

    with monkeypatch.context() as patch:
        patch.setattr(server.engine.scheduler.decoder, "step", fail)
        with pytest.raises(openai.InternalServerError, match="RuntimeError"):
            server.ask()
        with pytest.raises(openai.APIError, match="RuntimeError"):
            list(server.ask(stream=True))
    assert server.text() and "RuntimeError" in caplog.text and "Hello" not in caplog.text


def test_an_architecture_without_the_shared_decoder_obeys_the_same_fields(tmp_path):
    folder = save_model(tmp_path, "gemma", tie_word_embeddings=False)
    with served(engine := engine_for(folder)) as server:
        assert isinstance(engine.scheduler.decoder, StockDecoder)
        whole = server.text()
        assert whole == engine.encoder.decode(stock(folder, engine.encoder)[0]) == "".join(server.pieces()[0])
        assert server.text(stop=whole[8:11]) == whole[: whole.index(whole[8:11])]
        schema = {"type": "json_schema", "json_schema": {"name": "flag", "schema": {"type": "boolean"}}}
        assert {each.message.content for each in server.ask(response_format=schema, n=2).choices} <= {"true", "false"}


def test_a_model_that_sees_answers_by_the_image_as_in_evaluation_and_fetches_none(tmp_path):
    def asking(url):
        parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is it?"}]
        return [{"role": "user", "content": parts}]

    with served(engine := engine_for(save_seeing_model(tmp_path))) as server:
        runner, texts = IsolatedRunner(load_model(tmp_path, Execution(attention_path="isolated"))), set()
        for colour in ("red", "blue"):
            Image.new("RGB", (32, 32), colour).save(file := io.BytesIO(), "PNG")
            turns = chat("<image>What is it?", "a")["messages"]
            turns[0]["images"] = [to_uri(file.getvalue())]
            reading = runner.score_and_answer(engine.encoder.encode("", {"messages": turns}), [2], 16)
            texts.add(text := server.text(messages=asking(as_uri(file.getvalue()))))
            assert [text] == list(map(engine.encoder.decode, reading.answers.values()))
        assert len(texts) == 2
        for url, why in ((f"{server.url}/a.png", "nothing is fetched"), (as_uri(b"x"), "damaged")):
            with pytest.raises(openai.BadRequestError, match=why):
                server.ask(asking(url))
