import numpy as np
import pytest
from dagster import AssetKey

from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.hashing import walk_files
from mindxtrain_assets.metrics.overlap import Questions
from mindxtrain_assets.metrics.texts import asked_and_answered
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.resources.instance import open_instance
from mindxtrain_assets.stages.curation import minhash, semantic
from tests.support import chat, sets, write_rows, write_task

KEY = "sk-" + "Ab1" * 9
QUESTION = "A courier routes 12 messages an hour for 3 hours, then 5 an hour for 2 more. How many in all?"


def prose(seed, count=120):
    return " ".join(f"w{number}" for number in np.random.default_rng(seed).integers(1000, size=count))


def near_copies(rows, threshold=0.85):
    found = minhash.duplicates(minhash.signatures([*map(asked_and_answered, rows)]), threshold)
    return [(row, earlier) for row, earlier, _ in found]


def test_minhash_needs_both_question_and_answer_to_be_alike():
    original = chat(prose(1), prose(2))
    rows = [original, chat(prose(1), "Yes."), chat(prose(3), prose(2)), chat(prose(1).upper(), f"{prose(2)} more")]
    assert near_copies(rows) == [(3, 0)]
    assert near_copies([chat(q, "Yes.", system=prose(4, 900)) for q in ("Is it up?", "Is it down?")]) == []
    assert [near_copies([original, chat(prose(1), f"{prose(2)}!")], t) for t in (0, 1)] == [[(1, 0)]] * 2


def test_the_blocked_search_equals_the_plain_one(monkeypatch):
    monkeypatch.setattr(semantic, "BLOCK_ROWS", 16)
    vectors = np.random.default_rng(0).normal(size=(150, 2, 3))
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    kept, expected = [], []
    for number, own in enumerate(vectors):
        alike = (vectors[kept] * own).sum(axis=2).min(axis=1)
        expected.append((number, kept[alike.argmax()])) if kept and alike.max() >= 0.8 else kept.append(number)
    assert [found[:2] for found in semantic.duplicates(vectors, 0.8)] == expected != []


@pytest.mark.slow
def test_the_default_embedder_finds_a_paraphrase_and_reads_past_its_window():
    folder, _ = Hub().embedder("sentence-transformers/all-MiniLM-L6-v2")
    log = "The disk filled up overnight, so the service was restarted. " * 22
    rows = [
        ("How do I restart the server?", "Run the restart script as root."),
        ("How can I restart the server?", "As root, run the restart script."),
        ("How do I restart the server?", "Ask the cook for a cheese sandwich."),
        (log + "Name a large whale of the southern ocean. " * 22, "Yes."),
        (log + "Which tax applies to imported wine? " * 22, "Yes."),
    ]
    vectors = semantic.Embedder(str(folder), "cpu").embed(rows)
    assert [found[:2] for found in semantic.duplicates(vectors, 0.9)] == [(1, 0)]


@pytest.mark.parametrize(
    ("row", "is_quoted"),
    [
        (chat(f"Solve this. {QUESTION.upper()[:-25]}", "46"), True),
        (chat("Make up a problem.", QUESTION), True),
        (chat("Tell me: which port does the webserver use, please?", "80"), True),
        (chat("2 + 2 = ?", "4"), True),
        (chat("I had 2 + 2 = ? on a test", "4"), False),
        (chat(QUESTION[:45], "36"), False),
        (chat(prose(0, 13), "The opening that all the questions of a task share."), False),
    ],
)
def test_overlap(row, is_quoted):
    boilerplate = [f"{prose(0, 13)} case{number}" for number in range(11)]
    questions = Questions({"sums": [QUESTION, "Which port does the webserver use?", "2+2=", *boilerplate]})
    assert (questions.task_quoted_by(row) == "sums") == is_quoted


@pytest.mark.slow
def test_each_step_is_counted_in_the_funnel_and_shown(cli, recipe_file, model_dir, tmp_path):
    def dream(agent, day, rows):
        write_rows(tmp_path / "ltm" / agent / f"2026010{day}_000000_training.jsonl", rows)

    asked, said = prose(1, 40), prose(2, 40)
    dream("zoe", 1, [chat(asked, said), chat("Which key?", f"Use {KEY}."), chat(QUESTION, "46"), {"x": 1}])
    dream("amy", 2, [chat(f"{asked}?", said), chat("Bad?", "Yes.") | {"label": False}, chat(asked, "Another.")])
    dream("loud", 2, [*(chat(f"note {n}", prose(n, 5)) for n in range(10, 16)), chat(asked, said)])
    changes = sets(
        data__dedupe="{minhash: {}}",
        data__max_rows_per_agent=4,
        data__holdout="{share: 0, newest_cycle: false}",
        **write_task(tmp_path / "tasks", [QUESTION]),
    )
    command = ("run", recipe_file, "--name", "curated", "--data", tmp_path, "--json", *changes)
    result = cli(*command, "--until", "dream_corpus")
    ones = dict.fromkeys(["eval overlap", "minhash duplicate", "secret", "undesirable", "unreadable"], 1)
    assert result.json["rows"] == {
        "read": 14,
        "trained": 6,
        "held_out": 0,
        "duplicate": 1,
        "set_aside": ones | {"capped": 2},
    }
    folder = cli.run_folder("curated")
    reasons = {line["fate"]: (line["file"][:7], line["reason"]) for line in read_jsonl(folder / "corpus/ledger.jsonl")}
    assert reasons["minhash duplicate"] == ("ltm/amy", "resembles ltm/zoe/20260101_000000_training.jsonl:1 by 1.00")

    profile = read_json(folder / "corpus" / "profile.json")
    assert profile["rows_by_agent_and_day"] == {
        "amy": {"2026-01-02": 1},
        "loud": {"2026-01-02": 6},
        "zoe": {"2026-01-01": 1},
    }
    assert (profile["prompts"], profile["prompts_with_conflicting_answers"], profile["duplicate_share"]) == (
        7,
        1,
        0.0714,
    )
    assert (profile["lengths"]["prompt"]["max"], 0.2 < profile["shared_prefix_ratio"] < 0.4) == (len(asked), True)
    with open_instance(cli.home) as instance:
        shown = instance.get_latest_materialization_event(AssetKey("dream_corpus")).asset_materialization.metadata
    assert "| 2 | secret |" in shown["set aside"].value
    assert "| loud | 6 | 0 | 6 |" in shown["rows by agent and day"].value
    holders = {path.parent.name for path in walk_files(cli.home) if KEY.encode() in path.read_bytes()}
    assert (holders, KEY in result.out + result.err) == ({"sources", "parsed"}, False)

    by_meaning = sets(data__dedupe=f"{{semdedup: {{threshold: 0, model: '{model_dir}'}}}}", data__secrets="keep")
    assert cli(*command, "--until", "curation", *by_meaning).code == 0
    causes = read_json(folder / "lineage" / "curation.json")["summary"]["causes"]
    assert causes["semantic duplicate"] and "secret" not in causes


@pytest.mark.slow
def test_text_and_preference_pairs_make_a_generation(cli, recipe_file, tmp_path):
    rows = [{"text": f"Report {n}. {prose(n, 12)}"} for n in range(24)] + [{"text": prose(0, 300)}]
    rows += [{"prompt": f"Pick {n}", "chosen": "good", "rejected": "unwanted"} for n in range(8)]
    changes = sets(data__seq_len=128, data__holdout__share=0.3, quantize__enabled=False, autotune__enabled=False)
    made = cli(
        "run", recipe_file, "--name", "prose", "--data", write_rows(tmp_path / "x.jsonl", rows), "--json", *changes
    )
    assert made.json["rows"]["set_aside"] == {} and "learns their chosen answers" in made.err
    base, new = (made.json["eval"]["scores"][who]["holdout_loss/answer_loss"] for who in ("base", "new"))
    assert new < base and made.json["gate"]
    assert len(cli("audit", "search", "unwanted", "--json").out.splitlines()) == 8
