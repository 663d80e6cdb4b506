"""A base whose chat template has no tools."""

import pytest
from transformers import AutoTokenizer

from mindxtrain_assets.model.encoding.chat import CHATML, ChatEncoder, Unencodable
from mindxtrain_assets.model.encoding.dialect import Dialect
from mindxtrain_assets.model.encoding.tool_template import PRELUDE
from tests.support import chat, chat_with_a_call, save_tokenizer, tiny_config

# It has no system role, wants the roles to alternate, and begins with a space.
STRICT = (
    " {% for m in messages %}{% if (m['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('alternate') }}"
    "{% endif %}{{ '[' + m['role'] + ']' + m['content'] + '<|im_end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"properties": {"city": {}}}}}]


def conversation():
    asked, called = chat_with_a_call("Eat?", "find", city='São "Paulo" <b>')["messages"]
    called["tool_calls"] *= 2
    results = [{"role": "tool", "content": text, "tool_call_id": "call00001"} for text in ("one", "two")]
    return {"messages": [asked, called, *results, {"role": "assistant", "content": "Here."}], "tools": TOOLS}


@pytest.fixture(params=[CHATML, STRICT, None], ids=["chatml", "strict", "no template"])
def base(request, tmp_path):
    return save_tokenizer(tmp_path / "base", request.param)


def test_the_saved_template_gives_stock_transformers_the_trained_tokens(base, tmp_path):
    encoder, row = ChatEncoder(base), conversation()
    called, answered = encoder.encode("", row)
    plain = encoder.encode("", chat("Hi", "Hello"))
    encoder.add_tools()
    encoder.save(tmp_path / "checkpoint")
    stock = AutoTokenizer.from_pretrained(tmp_path / "checkpoint")
    for sequence, turns in ((called, 1), (answered, 4)):
        options = {"tools": TOOLS, "add_generation_prompt": True, "return_dict": False}
        assert stock.apply_chat_template(row["messages"][:turns], **options) == sequence.prompt
    assert "<tool_response>\none\n</tool_response>\n<tool_response>\ntwo" in encoder.spelled(answered.prompt)
    assert ChatEncoder(base, checkpoint=tmp_path / "checkpoint").encode("", chat("Hi", "Hello")) == plain


def test_a_trained_call_is_read_back(base):
    encoder, row = ChatEncoder(base), conversation()
    called = encoder.encode("", row)[0]
    encoder.add_tools()
    message = Dialect(encoder, tiny_config()).message(called.prompt, called.answer[:-1], TOOLS)
    expected = [{"function": each["function"]} for each in row["messages"][1]["tool_calls"]]
    assert message == {"content": "", "tool_calls": expected}


def test_a_model_that_never_learned_tools_is_not_offered_any(base):
    with pytest.raises(Unencodable, match="leaves out the tools"):
        ChatEncoder(base).request_tokens({"messages": [{"role": "user", "content": "Eat?"}], "tools": TOOLS})


def test_a_template_with_tools_is_left_alone(tmp_path):
    encoder = ChatEncoder(save_tokenizer(tmp_path, PRELUDE + CHATML))
    encoder.add_tools()
    assert encoder.tokenizer.chat_template == PRELUDE + CHATML
