import json
from pathlib import Path

import pytest

from mindxtrain_assets.core.files import read_jsonl
from mindxtrain_assets.extras.personas.persona import built_in, load_persona
from mindxtrain_assets.extras.personas.script import params_for
from mindxtrain_assets.extras.personas.voice import VoiceScorer
from tests.services import completion, service
from tests.support import Program, chat, sets, write_rows


@pytest.fixture
def author(tmp_path):
    return Program(tmp_path / "home")


def test_a_persona_file_is_read_by_the_keys_of_1x(tmp_path, monkeypatch):
    given = {"name": " ", "id": "Ada", "bio": "Counts.", "voice": "last", "examples": ["first"], "other": 1}
    (path := tmp_path / "ada.json").write_text(json.dumps(given), encoding="utf-16")
    monkeypatch.setenv("MINDXTRAIN_PERSONA_PATH", str(path))
    persona = load_persona(skills=["bash", "bash"])
    assert (persona.name, persona.voice_examples, len(persona.exchanges)) == ("Ada", ("first", "last"), 3)
    assert persona.system_prompt == f"Counts. {built_in()['skills']['bash']['sentence']}"


def test_a_script_has_its_rows_in_order_and_is_not_overwritten(author, tmp_path):
    given = write_rows(tmp_path / "own.jsonl", [chat("mine", "yes")])
    made = author(
        "script", "My ../Tutor", "--persona", "mentor", "--skill", "bash", "--exchanges", given, "--json"
    ).json
    rows = [row["messages"] for row in read_jsonl(Path(made["path"]))]
    assert made["path"] == str(author.home / "datasets" / "my-tutor" / "script.jsonl")
    assert (made["rows"], made["train_params"]) == (11, {"epochs": 16, "grad_accum": 1, "per_device": 1})
    assert [rows[n][1]["content"] for n in (0, 1, 6, 10)] == [
        "mine", "Who are you?", "How should a script begin?", "Say something as mentor.",
    ]  # fmt: skip
    assert {row[0]["content"] for row in rows} == {load_persona("mentor", ["bash"]).system_prompt}
    assert [author("script", "my-tutor", *more).code for more in ([], ["--replace"], [])] == [1, 0, 0]
    assert [params_for(rows).epochs for rows in (8, 9, 128, 512, 513)] == [24, 16, 8, 4, 2]


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        ('{"name": "x",\n]', [], "p.json:2"),
        ("[]", [], "is no persona"),
        ('{"voice": [3]}', [], "voice_examples.0"),
        ('{"name": "x"}', [], "has no row"),
        ('{"name": "x"}', ["--skill", "bsh"], "Did you mean bash?"),
        ('{"name": "x"}', ["--persona", "mentr"], "Did you mean mentor?"),
    ],
)
def test_a_bad_persona_is_named(author, tmp_path, text, more, expected):
    (tmp_path / "p.json").write_text(text)
    result = author("script", "--persona", tmp_path / "p.json", *more)
    assert (result.code, expected in result.err) == (1, True), result.err


def test_the_lexical_example_of_1x():
    report = VoiceScorer(print).report(["q"], ["a lazy dog"], ["the brown dog"], ["the quick brown fox"])
    assert [report[key] for key in ("before_voice", "after_voice", "shift", "imprinted")] == [0, 0.4, 0.8, True]
    assert VoiceScorer(print).report(["q"], ["…"], ["…"], ["fox"])["shift"] == 0


def test_imprint_reports_paraphrases_apart_and_triggers_a_dream(history, tmp_path, monkeypatch):
    replies = [{}, (404, {})]
    with service(lambda _: replies.pop(0)) as mindx:
        monkeypatch.setenv("MINDXTRAIN_API_BASE_URL", mindx.url)
        sent = history("imprint", "--n", 2, "--trigger-dream").json
        question = sent["inquiries"][0]
        (own := tmp_path / "own.yaml").write_text(json.dumps({question: [question.upper(), "memo: cache"]}))
        kept = history("imprint", "--n", 1, "--trigger-dream", "--paraphrases", own).json
    assert sent["imprinted"] and sent["after_voice"] > sent["before_voice"] and len(sent["after"]) == 2
    assert (sent["paraphrases"]["source"], kept["paraphrases"]["inquiries"]) == ("template", ["memo: cache"])
    assert [each["dream"]["mode"] for each in (sent, kept)] == ["http", "failed"]
    assert [(each.method, each.path) for each in mindx.requests] == [("POST", "/insight/dreams/run")] * 2
    assert list(sent)[-1] == "verdict" and sent["verdict"].items() < sent.items()
    assert history("imprint", history.recipe).code == 1


def test_bankml_is_asked_under_the_rows_own_system_prompt(author):
    path, mentor = author("script", "--persona", "mentor").out.strip(), load_persona("mentor")
    learned = {each.user: each.assistant for each in mentor.exchanges}

    def bankml(request):
        if (tag := request.json["model"]) == "absent":
            return 400, {"error": "refused"}
        text = learned.get(request.json["messages"][-1]["content"], "zzz") if tag == "new" else "zzz"
        return completion(request, text, bankml_receipt={"model_sha256": tag})

    with service(bankml) as server:
        command = ["imprint-bankml", "mindx_persona_imprint_local", *sets(data__path=path), "--base-url", server.url]
        result = author(*command, "--before", "old", "--after", "new").json
        assert [author(*command, "--before", "old", "--after", tag).code for tag in ("old", "absent")] == [4, 3]
    report = result["report"]
    assert (report["after_voice"], report["method"]) == (1, "lexical/bankml-greedy")
    assert (report["paraphrases"]["source"], report["paraphrases"]["imprinted"]) == ("written", False)
    assert {request.json["messages"][0]["content"] for request in server.requests} == {mentor.system_prompt}
    assert result["receipts"]["after"] == [{"model_sha256": "new"}] * 10


def test_a_prompt_is_scored_and_what_a_judge_fails_on_is_not_measured(author, recipe_file, judges):
    def grade(request):
        matter = json.loads(request.json["messages"][1]["content"])
        return "VERDICT: " + ("PASS" if "guideline" in matter else "FIRST" if "first" in matter else "4")

    judges.says["grader"] = grade
    command = ["prompt-test", recipe_file, "--persona", "mentor", "--max-new-tokens", 4, "--json"]
    alone, graded, lost = (
        author(*command, *more).json
        for more in ([], *(["--guideline", "Be kind.", "--judge-model", name] for name in ("grader", "absent")))
    )
    assert (len(alone["cases"]), alone["examples"], alone["scores"]["correctness"]) == (3, 2, None)
    assert any(case["answer"] != case["without_prompt"] for case in alone["cases"])
    names = ("correctness", "pairwise", "guideline")
    assert [[each["scores"][name] for name in names] for each in (graded, lost)] == [[0.75, 0.5, 1], [None] * 3]
    assert not author.home.exists()
