"""What `dataset show` marks as trained, for awkward rows under the real templates that TRL ships."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from mindxtrain_assets.model.encoding.chat import ChatEncoder
from tests.support import chat, sets, shared, tiny_config, write_rows

TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")
TIDE = {
    "name": "tide",
    "description": "Tide",
    "parameters": {"type": "object", "properties": {"port": {"type": "string"}}},
}


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def called(*ports, **more):
    return said(None, tool_calls=[{"function": {"name": "tide", "arguments": {"port": p}}} for p in ports], **more)


@pytest.fixture(scope="module")
def model_with(tmp_path_factory):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    def make(name):
        if not (folder := tmp_path_factory.getbasetemp() / f"template-{name}").exists():
            template, trained = (TEMPLATES / f"{name}.jinja").read_text(), ByteLevelBPETokenizer()
            control = sorted(set(re.findall(r"<[|｜][\w▁]+[|｜]>", template)))
            trained.train_from_iterator(["ab"], special_tokens=["<eos>", *control], show_progress=False)
            made = PreTrainedTokenizerFast(
                tokenizer_object=trained._tokenizer, eos_token="<eos>", chat_template=template
            )
            made.save_pretrained(folder)
            tiny_config(max_position_embeddings=8192).save_pretrained(folder)
        return folder

    return make


@pytest.fixture
def shown(cli, model_with, tmp_path):
    def show(rows, template="qwen2_5", **changes):
        path = rows if isinstance(rows, Path) else write_rows(tmp_path / "rows.jsonl", rows)
        result = cli(
            "dataset", "show", path, "--json", *sets(model__name=model_with(template), data__seq_len=8192, **changes)
        )
        assert result.code == 0, result.err
        return list(map(json.loads, result.out.splitlines()))

    return show


def trained(row):
    """Without the tokens that end an answer."""
    if "set_aside" in row:
        return f"set aside: {row['set_aside']}"
    return [re.sub(r"\s*<[|｜][\w▁]+[|｜]>$", "", piece["text"]) for piece in row["pieces"] if piece["trained"]]


def context(row):
    return "".join(piece["text"] for piece in row["pieces"] if not piece["trained"])


TALK = [user("Legs?"), said("WRONG"), user("Again.")]
REPLY = {"choices": [{"message": said("Eight."), "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    "row",
    [
        *(
            {"messages": [TALK[0], TALK[1] | off, TALK[2], said("Eight.")]}
            for off in (
                {"weight": 0},
                {"loss": False},
                {"loss_weight": 0.0},
                {"train": "false"},
                {"masked": True},
            )
        ),
        {"prompt": TALK, "completion": [said("Eight.")]},
        {"prompt": TALK, "chosen": "Eight.", "rejected": "Four."},
        {"chosen": [*TALK, said("Eight.")], "rejected": [*TALK, said("Four.")]},
        {"messages": [*TALK, said("Eight.")], "rejected_response": "Four."},
        {"input": {"messages": TALK}, "preferred_output": [said("Eight.")], "non_preferred_output": [said("Four.")]},
        {"messages": TALK, "response": REPLY},
        {"request": {"messages": TALK, "model": "m"}, "response": REPLY},
        {"input": json.dumps({"messages": TALK}), "output": json.dumps(said("Eight."))},
    ],
)
def test_an_answer_that_is_context_is_seen_and_not_trained(shown, row):
    (read,) = shown([row])
    assert (trained(read), "WRONG" in context(read)) == (["Eight."], True)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"messages": [*TALK, said("Eight.")]}, ["WRONG", "Eight."]),
        ({"instruction": "Order?", "output": {"tea": 2, "note": None}}, ['{"tea": 2, "note": null}']),
        ({"instruction": "Trip?", "output": {"from": "Oslo", "to": "Riga"}}, ['{"from": "Oslo", "to": "Riga"}']),
        ({"instruction": "Sum?", "output": 2.5}, ["2.5"]),
        ({"instruction": "Fruit?", "output": [{"text": "a"}, {"text": "b"}]}, ['[{"text": "a"}, {"text": "b"}]']),
        ({"prompt": "Fruit?", "output": [{"type": "text", "text": each} for each in ("pear", "plum")]}, ["pear\nplum"]),
        ({"prompt": "Legs?", "response": json.dumps(REPLY)}, ["Eight."]),
        ({"prompt": "Legs?", "response": {"choices": [{"text": "Six.", "finish_reason": "stop"}]}}, ["Six."]),
        ({"prompt": "Legs?", "response": {"candidates": [{"content": {"parts": [{"text": "Six."}]}}]}}, "of an API"),
        ({"prompt": "Quiz?", "response": {"choices": ["a", "b"]}}, ['{"choices": ["a", "b"]}']),
        ({"prompt": "Arms?", "chosen": [*TALK, said("8")], "rejected": [*TALK, said("4")]}, "prompt is not in it"),
        ({"messages": [user("Hm?"), said(None, tool_calls=[{"name": "f", "argument": "{}"}])]}, "name that key"),
        ({"question": "Fruit?", "answer": ["pear", "plum"]}, "answer is a list of strings"),
        ({"messages": [user("Hm?"), said("No.", weight=0)]}, "nothing to learn"),
        ({"messages": [user("Hm?"), said("No.", weight=0.5)]}, "neither 0 nor 1"),
        ({"prompt": "Planet?", "completion": "The Moon.", "label": -1}, "undesirable"),
        (chat("<video>What?", "A cat.") | {"videos": ["cat.mp4"]}, "has videos"),
        (
            {"messages": [user("Hm?")], "response": {"choices": [{"message": said("It"), "finish_reason": "length"}]}},
            "cut off",
        ),
        ({"messages": [user("Hm?"), said("4", thinking="2+2")]}, "leaves out the reasoning of message 2"),
    ],
)
def test_a_row_trains_its_answer_or_is_set_aside_by_name(shown, row, expected):
    (read,) = shown([row])
    assert trained(read) == expected if isinstance(expected, list) else expected in read["set_aside"]


def test_every_part_of_a_question_is_in_the_prompt(shown):
    (read,) = shown([{"query": "Translate.", "input": "cat", "context": "to French", "output": "chat"}])
    assert "Translate.\n\ncat\n\nto French<|im_end|>" in context(read)


def test_dpo_shows_both_sides(shown):
    (read,) = shown([{"prompt": "Legs?", "chosen": "Eight.", "rejected": "Four."}], train__method="{kind: dpo}")
    assert (trained(read), read["pieces"][-1]["rejected"]) == (["Eight.", "Four."], True)


@pytest.mark.parametrize(("template", "opening"), [("qwen3", "<think>\n"), ("deepseek_r1_distill", "")])
def test_reasoning_is_trained_and_closed_however_it_was_written(shown, template, opening):
    answers = [
        *(said("4", **{key: "2+2"}) for key in ("reasoning_content", "thinking", "reasoning")),
        said([{"type": "thinking", "thinking": "2+2"}, {"type": "text", "text": "4"}]),
        said("<think>\n2+2\n</think>\n\n4"),
        said("2+2\n</think>\n\n4"),
    ]
    rows = shown([{"messages": [user(f"Sum {n}?"), answer]} for n, answer in enumerate(answers)], template)
    assert list(map(trained, rows)) == [[f"{opening}2+2\n</think>\n\n4"]] * len(answers)


def test_a_call_that_follows_an_open_reasoning_block_is_whole(shown):
    (read,) = shown([{"messages": [user("Tide?"), called("Oslo")], "tools": [TIDE]}], "glm4_7")
    assert trained(read)[0].startswith("</think><tool_call>tide")


def test_what_a_template_drops_sets_the_row_aside_and_calls_stop_the_export(shown, model_with):
    two_systems = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "In Welsh."}]
    rows = [{"messages": [user("Tide?"), called(*ports)], "tools": [TIDE]} for ports in (["Oslo", "Riga"], ["Kiel"])]
    twice, once, systems = shown([*rows, {"messages": [*two_systems, user("Hi"), said("Shwmae")]}], "gptoss")
    assert "tool call 2" in twice["set_aside"] and "message 2 (system)" in systems["set_aside"]
    assert once["pieces"][-1]["text"].endswith('{"port": "Kiel"}<|call|>') and "type tide" in context(once)
    encoder = ChatEncoder(model_with("gptoss"))
    assert {"<|call|>", "<|return|>"} <= set(encoder.tokenizer.convert_ids_to_tokens(encoder.stop_tokens))


def test_a_character_that_the_tokenizer_lacks_sets_the_row_aside(cli, tmp_path):
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    letters = Tokenizer(models.BPE({chr(code): code for code in range(128)}, []))
    letters.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(tokenizer_object=letters, eos_token="<eos>").save_pretrained(tmp_path)
    tiny_config().save_pretrained(tmp_path)
    rows = write_rows(tmp_path / "rows.jsonl", [chat("Where?", "A cafe"), chat("Where?", "A café")])
    printed = cli("dataset", "show", rows, *sets(model__name=tmp_path)).out
    assert (
        "⟦A cafe" in printed and "rows.jsonl:2 is set aside: the tokenizer cannot spell the character U+00E9" in printed
    )


def call_of(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


ORDERS = [[call_of("get_order", id="1000")], [call_of("refund", id="1001")]]
THOUGHT = "<think>\n{}\n</think>\n\n{}"


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("rows/masked_turns.jsonl", "qwen2_5", [["Eight."], ["Six."], "nothing to learn"]),
        ("rows/turns_in_prompt.jsonl", "qwen2_5", [["Eight."], ["Six."]]),
        (
            "rows/reasoning_keys.jsonl",
            "qwen3",
            [[THOUGHT.format(f"Add seven {n} times.", f"{7 * n}.")] for n in (3, 4)],
        ),
        (
            "rows/template_strips_reasoning.jsonl",
            "deepseek_r1_distill",
            [
                [f"Add seven {how}.\n</think>\n\n{n}."]
                for how, n in (("thrice", 21), ("four times", 28), ("five times", 35))
            ],
        ),
        (
            "rows/structured_output.jsonl",
            "qwen2_5",
            ["output is a list", ['{"item": "tea", "count": 2, "note": null}'], ["2.5"]],
        ),
        ("rows/question_loses_input.jsonl", "qwen2_5", [["chat"], ["chien"], "audios"]),
        (
            "rows/tool_call_dialects.jsonl",
            "qwen2_5",
            [
                *([call_of("tide", port=port)] for port in ("Cork", "Vigo", "Riga")),
                [call_of("tide", port="Brest"), "It is high."],
            ],
        ),
        (
            "rows/template_drops_parts.jsonl",
            "gptoss",
            ["tool call 2", "(system)", [' to=functions.tide<|channel|>commentary json<|message|>{"port": "Kiel"}']],
        ),
        ("rows/kto_labels.jsonl", "qwen2_5", ["undesirable", "undesirable", ["Sirius."], "undesirable"]),
        ("rows/peer_forms.jsonl", "qwen2_5", [["Eight."], ["Oak."], ["Wren."], ["Trout."]]),
        ("files/answer_list.jsonl", "qwen2_5", ["answer is a list"]),
        ("files/quoted_null.csv", "qwen2_5", [["NULL"], ["NaN"], ["4"]]),
        *(
            (f"logs/{log}", "qwen2_5", ORDERS)
            for log in (
                "openai_flat.jsonl",
                "openai_pairs.jsonl",
                "openai_responses.jsonl",
                "otel.jsonl",
                "langfuse.csv",
                "langfuse.jsonl",
            )
        ),
        ("logs/anthropic.jsonl", "qwen2_5", [[f"Let me check.\n{call}", "Done."] for (call,) in ORDERS]),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" in value else "",
)
def test_the_shared_cases(shown, name, template, expected):
    for row, right in zip(shown(shared(f"cases/{name}"), template), expected, strict=True):
        assert trained(row) == right if isinstance(right, list) else right in row["set_aside"]
