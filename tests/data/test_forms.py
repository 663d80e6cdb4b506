import json

import pytest

from mindxtrain_assets.data.conversation import kind_of, prompt_id, row_id
from mindxtrain_assets.data.reading.read import read_value
from tests.support import chat

PLAIN = chat("Sum?", "42")
ASKED, ANSWERED = PLAIN["messages"]
WORSE = {"role": "assistant", "content": "No idea."}
CALL = {"name": "add", "arguments": {"a": 1}}


def conversation(row):
    read = read_value(1, row)
    assert read.reason is None
    return read.conversation


@pytest.mark.parametrize(
    "row",
    [
        {"Conversations": [{"From": "Human", "VALUE": "Sum?"}, {"from": "GPT", "value": "42"}]},
        {"conversation": [ASKED, {"role": "model", "content": [{"type": "text", "text": "42"}]}]},
        {"messages": json.dumps(PLAIN["messages"]), "prompt": "ignored"},
        {"instruction": "Sum?", "input": None, "output": "42", "text": "a rendering of the same"},
        {"instruction": "Sum?", "context": "", "response": "42"},
        {"messages": None, "question": "Sum?", "answer": 42},
        {"input": "Sum?", "output": "42"},
        {"prompt": [ASKED], "completion": [ANSWERED]},
        {"prompt": "Sum?", "completion": "42", "label": True},
        {"messages": [ASKED], "completion": ANSWERED, "label": "True"},
        PLAIN | {"label": "yes", "id": 7, "Created At": "today", "metadata": {"score": 1}, "rating": None},
    ],
)
def test_one_conversation_in_every_form(row):
    assert conversation(row) == PLAIN


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Sum?", "chosen": "42", "rejected": "No idea."},
        {"prompt": [ASKED], "chosen": [ANSWERED], "rejected": [WORSE]},
        {"chosen": [ASKED, ANSWERED], "rejected": [ASKED, WORSE]},
        {"prompt": "Sum?", "chosen": [ASKED, ANSWERED], "rejected": [ASKED, WORSE]} | PLAIN,
        {"conversations": [ASKED], "chosen": {"from": "gpt", "value": "42"}, "rejected": WORSE},
    ],
)
def test_one_preference_pair_in_every_form(row):
    assert conversation(row) == PLAIN | {"rejected": [WORSE]}


@pytest.mark.parametrize("label", [False, "FALSE", 0, "0", -1, "no", "Bad"])
def test_an_undesirable_example_is_another_row_with_the_same_prompt(label):
    read = read_value(1, {"prompt": "Sum?", "completion": "42", "label": label})
    assert (kind_of(read.conversation), prompt_id(read.conversation)) == ("undesirable", prompt_id(PLAIN))
    assert row_id(PLAIN) in read.former_ids and row_id(PLAIN) != read.row_id


def test_each_text_is_a_prompt_group_of_its_own():
    one, other = conversation({"Text": "One day.", "url": "a.example"}), conversation({"text": "Another."})
    assert (kind_of(one), prompt_id(one) == prompt_id(other)) == ("text", False)


def test_alpaca_history_and_system():
    row = {"system": "Be brief.", "history": [["Hi", "Hello"]], "instruction": "Sum?", "output": "42"}
    assert conversation(row)["messages"] == chat("Hi", "Hello", "Be brief.")["messages"] + PLAIN["messages"]


def test_one_tool_call_in_every_dialect():
    calls = [
        {"role": "assistant", "content": None, "tool_calls": [{"Function": CALL | {"arguments": '{"a": 1}'}}]},
        {"role": "assistant", "function_call": CALL},
        {"from": "function_call", "value": json.dumps(CALL)},
    ]
    called = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]}
    for call, result in zip(calls, ("tool", "function", "observation"), strict=True):
        row = {"messages": [ASKED, call, {"role": result, "content": "1"}], "tools": '[{"name": "add"}]'}
        expected = [ASKED, called, {"role": "tool", "content": "1"}]
        assert conversation(row) == {"messages": expected, "tools": [{"type": "function", "function": {"name": "add"}}]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "q", "completion": None, "text": "q"}, "null or empty"),
        ({"prompt": "q", "text": "a"}, "its keys are prompt, text"),
        ({"question": "q", "answer": "a", "response": "b"}, "either could be the answer"),
        ({"Prompt": "q", "prompt": "r", "completion": "a"}, "prompt twice"),
        ({"data": [PLAIN]}, "wrapped in data"),
        ({"title": "t", "a private sentence": 1}, "and found title"),
        ({"chosen": "a", "rejected": "b"}, "no prompt"),
        ({"chosen": [ASKED, ANSWERED], "rejected": chat("q", "a")["messages"]}, "the same prompt"),
        ({"text": " "}, "empty"),
        ({"messages": PLAIN["messages"] * 2501}, "over 5,000 turns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_row_names_its_cause(row, cause):
    reason = read_value(1, row).reason
    assert cause in reason and "private" not in reason
