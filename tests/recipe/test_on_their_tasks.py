"""`classify` and `tool_agent` on a tiny model, from a user's file to the gate, and to the official client."""

import csv
import json
import random

import pytest
from openai import OpenAI

from mindxtrain_assets.api.pages.samples import answers_page, rows_page
from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.pipeline.run_folder import RunFolder
from tests.fleet import TOPICS
from tests.support import Program, chat_with_a_call, holding, sets, write_rows

pytestmark = pytest.mark.slow
FLIPPED = 17


@pytest.fixture
def tiny(model_dir):
    """A random model needs more steps, and has no general knowledge to keep."""
    return sets(
        model__name=model_dir,
        autotune__enabled=False,
        train__optimizer__lr=0.006,
        train__batch__per_device=8,
        train__kl_to_base=0.01,
        eval__regression__general_text_pct=-500,
        mei="{context_tiers: [32], requests: 1, new_tokens: 2}",
    )


def write_csv(path, numbers):
    with path.open("w", newline="") as file:
        rows = [(f"ticket {n}: {TOPICS[n % 4]}", TOPICS[(n + (n == FLIPPED)) % 4]) for n in numbers]
        csv.writer(file).writerows([("text", "category"), *rows])
    return path


def test_classify_with_golden_rows_a_judge_floors_and_noise(tmp_path, tiny, judges):
    cli, golden = Program(tmp_path / "home"), write_csv(tmp_path / "test.csv", range(150, 180))
    golden.write_text(golden.read_text() + "ticket 20: index,a label of its own\n")
    judges.says["fair"] = lambda request: (
        "VERDICT: " + "15"[(m := json.loads(request.json["messages"][1]["content"]))["answer"] == m["reference"]]
    )
    changes = sets(eval__golden=golden, eval__judge__model="fair", data__noise="set_aside", data__holdout__share=0.15)
    changes += sets(train__schedule__epochs=8, gate__floors="{accuracy: 0.8, golden_labels/macro_f1: 0.99}")
    result = cli("run", "classify", "--data", write_csv(tmp_path / "train.csv", range(160)), *tiny, *changes, "--json")
    made, folder = result.json, cli.run_folder("classify")

    assert made["rows"]["set_aside"] == {"golden prompt": 1, "noisy": 1} and made["rows"]["duplicate"] == 10
    assert f"train.csv:{FLIPPED + 2}: similar rows give its label" in result.err
    run = RunFolder(cli.home, "classify")
    assert [cells[:2] for cells in rows_page(run)["doubted"]] == [("train.csv", FLIPPED + 2)]
    trained = {row["messages"][0]["content"] for row in read_jsonl(folder / "corpus" / "train.jsonl")}
    assert trained and not trained & {line.partition(",")[0] for line in golden.read_text().splitlines()}

    scores = made["eval"]["scores"]
    assert made["eval"]["golden_prompts"] == 31
    assert (
        scores["new"]["golden_labels/accuracy"] == scores["linear"]["golden_labels/accuracy"] == pytest.approx(30 / 31)
    )
    assert scores["new"]["golden_custom/judge"] == pytest.approx(30 / 31) and scores["base"]["golden_custom/judge"] == 0
    assert read_json(folder / "eval" / "confusion.json")["golden"]["a label of its own"] == {"index": 1}
    assert answers_page(run)["mistakes"] == [("a label of its own", "index", 1, 1)]
    (reason,) = made["gate"]["reasons"]
    assert made["gate"]["verdict"] == "worse" and reason.startswith("golden_labels/macro_f1")
    assert made["gate"]["findings"][0]["what"] == "accuracy on held-out prompts"

    (found,) = map(json.loads, cli("audit", "search", "a label of its own", "--json").out.splitlines())
    assert cli("audit", "forget", found["row_id"], "--purge").code == 0
    assert not holding(cli.home, "a label of its own") and cli("receipt", folder).code == 0


def test_a_judge_that_is_not_there_and_a_misspelled_floor_stop_a_run_before_training(tmp_path, tiny, judges):
    cli, data = Program(tmp_path / "home"), write_csv(tmp_path / "train.csv", range(20))
    for changes, message in (
        (sets(eval__judge__model="absent"), "eval.judge: absent was not reached"),
        (sets(gate__floors="{acuracy: 0.9}"), "Did you mean accuracy?"),
        (sets(eval__golden=tmp_path / "no.csv"), "eval.golden: "),
    ):
        result = cli("run", "classify", "--data", data, *tiny, *changes)
        assert result.code and message in result.err
        assert not (cli.run_folder("classify") / "snapshot").exists()


def test_tool_agent_is_served_with_tool_calls(tmp_path, tiny):
    def logged(number):
        topic = random.Random(number).choice(TOPICS)
        asked, called = chat_with_a_call(f"{number}: {topic}", topic, n=1)["messages"]
        result = {"role": "tool", "content": "ok", "tool_call_id": "call00001"}
        return {"context": json.dumps({"messages": [asked, called, result, {"role": "assistant", "content": "done"}]})}

    cli, data = Program(tmp_path / "home"), write_rows(tmp_path / "log.jsonl", map(logged, range(100)))
    changes = sets(train__schedule__epochs=22, data__holdout__share=0.15, gate__floors="{right_arguments: 0.9}")
    made = cli("run", "tool_agent", "--data", data, *tiny, *changes, "--json").json
    scores = made["eval"]["scores"]
    assert scores["new"]["holdout_tools/macro_right_tool"] == 1 and scores["new"]["holdout_tools/needless_call"] == 0
    assert scores["base"]["holdout_tools/right_tool"] == 0 and made["gate"]["verdict"] == "better"

    command = ("serve", "--to", "local", "-g", "tool_agent", "--json")
    served = cli(*command, "--port", free_port()).json
    try:
        client, asked = OpenAI(base_url=served["url"], api_key="none"), [{"role": "user", "content": "7: route"}]
        (choice,) = client.chat.completions.create(model=served["model"], messages=asked, temperature=0).choices
        (called,) = choice.message.tool_calls
        assert (called.function.name, called.function.arguments, choice.finish_reason) == (
            "route",
            '{"n": 1}',
            "tool_calls",
        )
        asked += [choice.message, {"role": "tool", "content": "ok", "tool_call_id": called.id}]
        (choice,) = client.chat.completions.create(model=served["model"], messages=asked, temperature=0).choices
        assert choice.message.content == "done"
    finally:
        cli(*command, "--stop")
