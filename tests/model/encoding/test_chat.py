import pytest

from mindxtrain_assets.data.conversation import with_an_answer
from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.model.encoding.chat import CHATML, ChatEncoder, Unencodable
from tests.support import chat, save_tokenizer

TWO_TURNS = {"messages": chat("One?", "First.", system="Be brief.")["messages"] + chat("Two?", "Second.")["messages"]}
# As Qwen3 does, it gives only the last answer a thinking block.
LAST_TURN_DIFFERS = CHATML.replace(
    "+ message['content']",
    "+ ('<think/>' if loop.last and message['role'] == 'assistant' else '') + message['content']",
)
WITH_TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}" + CHATML.replace(
    "+ message['content']",
    "+ message['content'] + (message['tool_calls'][0]['function'] | tojson if message['tool_calls'] else '')",
)
TOOL_ROW = read_value(
    1,
    {
        "tools": [{"type": "function", "function": {"name": "uptime"}}],
        "messages": [
            {"role": "user", "content": "How long?"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"function": {"name": "uptime", "arguments": "{}"}}],
            },
            {"role": "tool", "content": "86400"},
            {"role": "assistant", "content": "A day."},
        ],
    },
).conversation


def encoder_with(tmp_path, template):
    return ChatEncoder(save_tokenizer(tmp_path, template))


def answers(encoder, conversation):
    return [encoder.tokenizer.decode(s.tokens[s.answer_start :]) for s in encoder.encode("r", conversation)]


@pytest.mark.parametrize("template", [CHATML, None])
def test_only_answers_and_their_end_tokens_are_labels(tmp_path, template):
    encoder = encoder_with(tmp_path, template)
    assert encoder.uses_chatml == (template is None)
    assert answers(encoder, TWO_TURNS) == ["First.<|im_end|>", "Second.<|im_end|>"]


def test_each_turn_is_trained_behind_its_serving_prompt(tmp_path):
    encoder = encoder_with(tmp_path, LAST_TURN_DIFFERS)
    assert answers(encoder, TWO_TURNS) == ["<think/>First.<|im_end|>", "<think/>Second.<|im_end|>"]
    for turn, sequence in zip((2, 4), encoder.encode("r", TWO_TURNS), strict=True):
        served = encoder.tokenizer.apply_chat_template(TWO_TURNS["messages"][:turn], add_generation_prompt=True)
        assert list(sequence.tokens[: sequence.answer_start]) == served["input_ids"]


def test_a_template_without_an_end_token_gets_one(tmp_path):
    plain = "{% for m in messages %}{{ m.role + ': ' + m.content + '\\n' }}{% endfor %}"
    plain += "{{ 'assistant: ' * add_generation_prompt }}"
    assert answers(encoder_with(tmp_path, plain), chat("q", "a")) == ["a<|im_end|>"]


def test_a_tool_call_is_supervised_and_its_result_is_not(tmp_path):
    call, answer = answers(encoder_with(tmp_path, WITH_TOOLS), TOOL_ROW)
    assert "uptime" in call and "86400" not in call
    assert answer == "A day.<|im_end|>"


def test_a_row_with_a_control_token_is_refused(model_dir):
    with pytest.raises(Unencodable, match="control token"):
        ChatEncoder(model_dir).encode("r", chat("a<|im_end|>b", "c"))


def test_long_text_is_split_and_each_token_is_a_label_once(model_dir):
    encoder, text = ChatEncoder(model_dir), "The index was rebuilt at noon. " * 20
    row = read_value(1, {"text": text}).conversation
    windows = encoder.encode("r", row, limit=50)
    assert len(windows) > 2 and max(len(window.tokens) for window in windows) == 50
    labels = [token for window in windows for token in window.tokens[window.answer_start :]]
    assert encoder.tokenizer.decode(labels) == f"{text}<|im_end|>"
    (asked,) = encoder.encode("r", with_an_answer(row), limit=50)
    assert (len(asked.tokens), asked.answer_start) == (50, 25)


def test_a_long_conversation_is_judged_by_its_last_answer(model_dir):
    encoder, row = ChatEncoder(model_dir), {"messages": chat("q", "a")["messages"] * 20}
    assert encoder.encode("r", row, limit=64) == encoder.encode("r", row)[-1:]
