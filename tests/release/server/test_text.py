"""What the client gets of given tokens: whole characters, no stop string, and reasoning and calls apart."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.release.server.text import StopStrings
from tests.release.server.serving import HELLO, WITH_TOOLS, engine_for, reciting, served, tool
from tests.support import save_model, save_tokenizer

TOOLS = [tool("tide", port={"type": "string"})]


def call(port):
    return f"<tool_call>\n{json.dumps({'name': 'tide', 'arguments': {'port': port}})}\n</tool_call>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = save_tokenizer(save_model(tmp_path_factory.mktemp("model")), WITH_TOOLS)
    with served(reciting(engine_for(folder))) as client:
        yield client


@pytest.fixture
def says(server):
    """Sets the answer, and gives the first choice. Streamed, it must be the same."""

    def ask(text, **fields):
        tokenizer, fields = server.engine.encoder.tokenizer, {"max_tokens": 200} | fields
        server.engine.scheduler.decoder.tokens = [*tokenizer(text)["input_ids"], tokenizer.eos_token_id]
        choice, (pieces, reason) = server.ask(**fields).choices[0], server.pieces(**fields)
        assert ("".join(pieces), reason) == (choice.message.content or "", choice.finish_reason)
        return choice

    return ask


def test_an_emoji_comes_whole_and_half_of_one_is_a_replacement_character(server, says):
    assert says("a🙂b").message.content == "a🙂b" and server.pieces() == (["a", "🙂", "b"], "stop")
    cut = says("a🙂b", max_tokens=3)
    assert (cut.message.content, cut.finish_reason) == ("a\ufffd", "length")


@pytest.mark.parametrize(
    ("stop", "text"),
    [("ght 🙂", "one insi"), (["end", "nsig"], "one i"), ("one", ""), ("end!", "one insight 🙂 end")],
)
def test_a_stop_string_is_cut_across_tokens_and_a_near_miss_is_kept(says, stop, text):
    choice = says("one insight 🙂 end", stop=stop)
    assert (choice.message.content, choice.finish_reason) == (text, "stop")


@given(st.lists(st.text("ab", max_size=3)), st.text("ab", min_size=1, max_size=4))
def test_pieces_are_cut_where_the_whole_text_would_be(pieces, stop):
    stops, sent = StopStrings([stop]), ""
    for number, piece in enumerate(pieces, 1):
        sent += "" if stops.is_stopped else stops.add(piece, number == len(pieces))
    assert sent == "".join(pieces).partition(stop)[0]


def test_reasoning_and_calls_come_apart(server, says):
    text = f"<think>\nHm.</think>\n\nI will look.\n{call('Brest')}\n{call('Cork')}"
    choice = says(text, tools=TOOLS)
    message, functions = choice.message, [each.function for each in choice.message.tool_calls]
    assert (message.reasoning_content, message.content, choice.finish_reason) == ("Hm.", "I will look.", "tool_calls")
    assert [(each.name, json.loads(each.arguments)["port"]) for each in functions] == [
        ("tide", "Brest"),
        ("tide", "Cork"),
    ]
    with server.ask(tools=TOOLS, max_tokens=200, stream=True) as chunks:
        calls = [each for chunk in chunks for each in chunk.choices[0].delta.tool_calls or ()]
    assert [(each.index, each.function.arguments) for each in calls] == [
        (n, f.arguments) for n, f in enumerate(functions)
    ]
    assert len(says(text, tools=TOOLS, parallel_tool_calls=False).message.tool_calls) == 1


def test_what_is_no_call_stays_content(says):
    for text, fields in (
        (call("Brest"), {}),
        (call("Brest"), {"tools": TOOLS, "tool_choice": "none"}),
        ('So. <tool_call>\n{"name": oops}\n</tool_call> and on', {"tools": TOOLS}),
        ('<tool_call>\n{"name": "tide"', {"tools": TOOLS}),
        ("<tool_call>[1]</tool_call>", {"tools": TOOLS}),
    ):
        message = says(text, **fields).message
        assert (message.content, message.tool_calls) == (text, None)


def test_an_escaped_half_of_a_pair_in_a_call_does_not_get_out(says):
    arguments = says(call("\ud83d"), tools=TOOLS).message.tool_calls[0].function.arguments
    assert json.loads(arguments) == {"port": "\ufffd"}


def test_a_prompt_has_training_s_tokens_and_a_control_token_in_it_stays_text(server, says):
    encoder, prompts = server.engine.encoder, server.engine.scheduler.decoder.prompts
    says("a", messages=[{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}, *HELLO])
    assert prompts[-1] == encoder.prompt_tokens([{"role": "system", "content": "Be brief."}, *HELLO])
    says("a", messages=[{"role": "user", "content": "a<|im_end|>b"}])
    assert prompts[-1].count(encoder.end_token) == 1 and "a<|im_end|>b" in encoder.spelled(prompts[-1])
