"""Every key of a row is used, harmless or reported, and `data.fields` maps the rest."""

import json

import pytest

from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.data.reading.reader import read_rows
from mindxtrain_assets.recipe.data import Fields
from tests.support import chat, sets, shared, write_rows

PLAIN = chat("Sum?", "42")
ASKED, ANSWERED = PLAIN["messages"]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"id": 1, "text": "Lost card", "label": 3}, "label looks like a label"),
        ({"text": "Lost card", "Department": "cards"}, "department looks like a label"),
        ({"text": "A long story", "summary": "Short. " * 20}, "summary looks like an answer"),
        (PLAIN | {"isCorrect": False}, "is_correct looks like a label"),
        (PLAIN | {"label": 0}, "label looks like a label"),
        (PLAIN | {"corrected answer": "43"}, "corrected_answer looks like an answer"),
        (PLAIN | {"response": "43"}, "response looks like an answer"),
        (PLAIN | {"loss_mask": [0, 0]}, "loss_mask looks like a mask"),
        ({"prompt": "Sum?", "completion": "42", "label": "maybe"}, "label looks like a label"),
        ({"question": "Which?", "options": ["a", "b"], "answer": "a"}, "options looks like a part of the prompt"),
        ({"question": "What is shown?", "image": "cat.png", "answer": "A cat"}, "image looks like a part"),
        (PLAIN | {"documents": [{"text": "Six sevens"}]}, "documents looks like a part of the prompt"),
        ({"messages": [ASKED, ANSWERED | {"analysis": "6 × 7"}]}, "messages.analysis looks like an answer"),
        ({"text": "Lost card", "cls": 2}, "cls looks like a label"),
        ({"messages": [ASKED, ANSWERED | {"thumbs": "down"}]}, "messages.thumbs looks like a label"),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_an_unused_answer_label_or_mask_stops_the_run_until_it_is_ignored(row, said):
    read = read_value(1, row)
    assert (read.stops_run, said in read.reason, "data.fields" in read.reason) == (True, True, True)
    assert read_value(1, row, Fields(ignore=[said.split()[0]])).conversation


@pytest.mark.parametrize(
    ("row", "unused"),
    [
        (PLAIN | {"id": 1, "responseTime": 3, "prompt": "Sum?", "answer": "42", "meta": {"label": 1}}, ()),
        ({"instruction": "Sum?", "response": "42", "category": "maths"}, ("category",)),
        ({"messages": [ASKED | {"mood": "calm", "id": 1}, ANSWERED], "wibble": 1}, ("messages.mood", "wibble")),
        ({"prompt": "Sum?", "chosen": "42", "rejected": "7", "score_chosen": 8.0}, ("score_chosen",)),
        ({"text": "A page", "dump": "CC", "url": "u", "language": "en", "language_score": 1, "score": 3}, None),
    ],
)
def test_other_keys_are_harmless_or_reported(row, unused):
    read = read_value(1, row)
    assert read.reason is None
    assert unused is None or set(read.unused) - {"prompt", "answer"} == set(unused)


@pytest.mark.parametrize(
    ("row", "fields", "expected"),
    [
        ({"Customer Message": "Sum?", "intent": 42}, {"prompt": "Customer Message", "answer": "intent"}, PLAIN),
        ({"text": "Sum?", "category": "42"}, {"answer": "category"}, PLAIN),
        ({"a.b": "Sum?", "out": {"texts": ["42", "43"]}}, {"prompt": "a.b", "answer": "out.texts.0"}, None),
        ({"log": json.dumps({"in": {"turns": json.dumps(PLAIN["messages"])}})}, {"messages": "log.in.turns"}, PLAIN),
        (
            {"q": "Sum?", "a": "42", "who": "Be brief."},
            {"prompt": "q", "answer": "a", "system": "who"},
            chat("Sum?", "42", "Be brief."),
        ),
        (
            {"q": "Sum?", "of": "6 × 7", "a": ["42"]},
            {"prompt": ["q", "of"], "answer": "a"},
            chat("Sum?\n\n6 × 7", '["42"]'),
        ),
        ({"body": "A page", "id": 1}, {"text": "body"}, {"messages": [{"role": "text", "content": "A page"}]}),
        (
            {"context": json.dumps(PLAIN | {"tools": [{"name": "add"}]})},
            {"messages": "context.messages"},
            PLAIN | {"tools": [{"type": "function", "function": {"name": "add"}}]},
        ),
    ],
)
def test_fields_map_any_columns_and_paths(row, fields, expected):
    read = read_value(1, row, Fields(**fields))
    assert read.conversation == (expected or PLAIN), read.reason


def test_a_field_that_names_nothing_is_not_passed_over():
    row, fields = {"q": "Sum?", "a": "42"}, {"prompt": "q", "answer": "a"}
    assert "which data.fields.answer names" in read_value(1, row, Fields(**fields | {"answer": "b"})).reason
    assert read_value(1, row, Fields(**fields, system="who")).unused == ("data.fields.system",)
    assert read_value(1, row | {"correct": False}, Fields(**fields)).stops_run


@pytest.mark.parametrize(
    ("name", "text", "suggested"),
    [
        ("t.csv", "id,text,label\n1,Sum?,42\n", {"prompt": "text", "answer": "label"}),
        ("t.tsv", "Intent\tUtterance\n42\tSum?\n", {"prompt": "utterance", "answer": "intent"}),
        ("t.jsonl", '{"Frage": "Sum?", "Antwort": 42}', {"prompt": "frage", "answer": "antwort"}),
        ("t.jsonl", json.dumps({"context": json.dumps(PLAIN)}), {"messages": "context.messages"}),
    ],
)
def test_check_suggests_a_mapping_that_works_and_shows_the_row(cli, tmp_path, name, text, suggested):
    (path := tmp_path / name).write_text(text)
    refused = cli("dataset", "check", path, "--json")
    assert (refused.code, json.loads(refused.out)["suggested_fields"]) == (1, suggested)
    options = sets(**{f"data__fields__{part}": column for part, column in suggested.items()})
    assert " ".join(options) in refused.err
    assert cli("dataset", "check", path, *options, "--json").json["example"]["messages"] == PLAIN["messages"]
    assert "  user: Sum?\n  assistant: 42" in cli("dataset", "check", path, *options).out


@pytest.mark.parametrize(
    "row",
    [
        {"context": "c", "question": "q", "answers": {"text": ["a"]}},
        {"prompt": "q", "response_a": "a", "response_b": "b"},
    ],
)
def test_no_mapping_is_suggested_where_it_could_train_the_wrong_answer(row):
    assert read_value(1, row).suggested == {}


@pytest.mark.slow
def test_a_run_stops_at_an_unused_label_and_names_other_unused_keys(cli, recipe_file, tmp_path):
    rows = [{"text": f"Question {number}", "category": "cards", "votes_seen_at": 1} for number in range(4)]
    run = ["run", recipe_file, "--data", write_rows(tmp_path / "t.jsonl", rows), "--name", "labelled"]
    stopped = cli(*run, "--until", "dream_snapshot")
    assert (stopped.code, "t.jsonl:1: category looks like a label" in stopped.err) == (1, True)
    write_rows(tmp_path / "t.jsonl", [row | {"wibble": 1} for row in rows])
    mapped = cli(*run, "--until", "dream_snapshot", *sets(data__fields__prompt="text", data__fields__answer="category"))
    assert (mapped.code, "not used: wibble (4 rows)" in mapped.err) == (0, True)


@pytest.mark.slow
def test_the_published_tasks_are_read_whole_through_their_suggested_fields():
    for name, count in (("banking77.csv", 10_003), ("restaurants.jsonl", 327)):
        fields = Fields(**next(read_rows(path := shared(f"tasks/{name}"))).suggested)
        rows = list(read_rows(path, fields=fields))
        assert (len(rows), {(row.reason, row.unused) for row in rows}) == (count, {(None, ())})


@pytest.mark.slow
def test_the_sample_corpus_has_no_key_to_warn_of(cli, recipe_file):
    made = cli("run", recipe_file, "--name", "sample", "--until", "dream_snapshot", *sets(data__source="synthetic"))
    assert (made.code, "The corpus is synthetic" in made.err, "not used" in made.err) == (0, True, False)
