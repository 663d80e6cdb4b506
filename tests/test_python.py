"""The Python interface, as docs/python.md shows it."""

import asyncio
import json

import pytest

import mindxtrain_assets as mx


def test_run_gives_the_command_s_generation_even_inside_a_notebook_s_event_loop(cli, recipe_file, first, capsys):
    async def cell():
        same = {"train.optimizer.lr": 0.01, "mei.context_tiers": [32, 4096], "quantize.enabled": True}
        return mx.run(recipe_file, name="from-python", overrides=same, home=cli.home)

    made = asyncio.run(cell())
    assert (made.name, made.path, capsys.readouterr().out) == ("from-python", cli.run_folder("from-python"), "")
    assert made.verify()["blake3"]["checkpoint"] == first["digests"]["checkpoint"]
    assert made.scores() == first["eval"]["scores"] and made.verdict()["verdict"] == first["gate"]["verdict"]
    assert made.summary("packed_shards")["funnel"] == first["rows"]
    assert sum(row["split"] == "train" for row in made.rows()) == first["rows"]["trained"]


def test_the_champion_loads_as_a_model_that_answers_as_chat_does(history):
    assert [each.name for each in mx.list_generations(home=history.home)] == ["shuffled", "one", "two"]
    champion, question = mx.open_generation(home=history.home), "note ann10200: index"
    model, tokenizer = champion.load_model()
    asked = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    made = model.generate(**asked, max_new_tokens=64)[0, asked["input_ids"].shape[1] :]
    answer = tokenizer.decode(made, skip_special_tokens=True)
    assert (champion.name, list(json.loads(answer))) == ("two", ["topic"])
    assert answer == history("chat", question, "--json").json["answer"]


def test_nothing_altered_or_tainted_is_given(fleet):
    one, two = (mx.open_generation(name, home=fleet.home) for name in ("one", "two"))
    assert fleet("audit", "forget", fleet.first_trained_by("two")[0]["row_id"]).code == 0
    with pytest.raises(mx.MindxtrainError, match="forgotten row"):
        two.load_model()
    assert mx.open_generation(home=fleet.home) == one
    record = one.path / "lineage" / "eval_report.json"
    record.write_text(record.read_text().replace('"prompts": ', '"prompts": 1'))
    for ask in (one.scores, one.verify, one.load_model):
        with pytest.raises(mx.MindxtrainError, match=r"eval_report\.json"):
            ask()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda home: mx.open_generation("twoo", home=home), "Did you mean two"),
        (lambda home: mx.open_generation(home=home.parent / "none"), "is promoted"),
        (lambda home: mx.open_generation(home=home).summary("eval"), "Choose from recipe"),
        (lambda home: mx.run(overrides=["data.max_sample=3"], home=home), "max_samples"),
        (lambda home: mx.run(overrides="data.max_samples=x", home=home), "data.max_samples"),
        (lambda home: mx.build_defs(overrides={"data.max_sample": 3}, home=home), "max_samples"),
        (lambda home: mx.run(data=home / "absent", home=home), "absent"),
    ],
)
def test_a_mistake_is_one_kind_of_error_that_names_the_fix(history, call, said):
    with pytest.raises(mx.MindxtrainError, match=said):
        call(history.home)
