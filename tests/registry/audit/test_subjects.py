import pytest

from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.data.reading.subjects import subject_id
from tests.fleet import QUIRK
from tests.support import chat, write_rows


@pytest.mark.parametrize(
    ("given", "row", "matches"),
    [
        ("user_id=42", {"userId": 42.0}, True),
        (" User ID = 42 ", {"metadata": '{"user_id": "42"}'}, True),
        ("metadata.email=Ann@Example.org", {"metadata": {"email": "ann@example.org"}}, True),
        ("user=a=b", {"user": ["c", "a=b"]}, True),
        ("user_id=42", {"user_id": 421}, False),
        ("user_id=42", {"order_id": 42}, False),
        ("metadata.user=ann", {"user": "ann"}, False),
    ],
)
def test_a_subject_is_a_whole_value_in_its_field(given, row, matches):
    subject = subject_id(given)
    assert (subject in read_value(1, chat("q", "a") | row).with_subjects(frozenset([subject])).ids) == matches


def holders_of(home, text):
    return [path for path in home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_subject_is_shown_first_then_erased_and_stays_out_of_later_data(fleet, tmp_path):
    def write(name, user, count):
        rows = [chat(f"{name} {user} wrote {n}", f"answer {n}") | {"user_id": user} for n in range(count)]
        return write_rows(tmp_path / "logs" / f"{name}-{user}.jsonl", rows)

    def corpus(name):
        return fleet.make(name, "--until", "dream_corpus", "--set", "meta.project=logs", data=tmp_path / "logs").json

    write("old", "xenia", 3), write("old", "bob", 30), corpus("before"), write("unread", "xenia", 2)
    asked = ("audit", "forget", "--subject", "user_id=xenia", "--purge")
    refused = fleet(*asked)
    assert refused.code == 1 and "takes 5 rows" in refused.err and "unread-xenia.jsonl:2" in refused.err
    assert len(fleet(*asked, "--dry-run", "--json").json["rows"]) == 5
    assert fleet("status", "--json").json["tombstones"] == []
    assert len(fleet(*asked, "--yes", "--json").json["row_ids"]) == 5
    write("later", "xenia", 4)
    assert corpus("after")["rows"]["set_aside"] == {"tombstoned": 9}
    assert holders_of(fleet.home, "xenia wrote") == [] and holders_of(fleet.home, "bob wrote")
    assert "xenia" not in fleet("audit", "ledger", "--json").out


def test_forgetting_by_search_takes_what_search_finds(fleet):
    (found,) = fleet.lines("audit", "search", QUIRK)
    assert fleet("audit", "forget", "--search", QUIRK.upper(), "--yes", "--json").json["row_ids"] == [found["row_id"]]
    assert fleet("audit", "forget", "--search", "nowhere", "--yes", "--json").json == {"row_ids": []}
    assert "FIELD=VALUE" in fleet("audit", "forget", "--subject", "ann").err


def test_why_ranks_the_rows_that_taught_an_answer_first(history):
    asked = ("--prompt", "note ann10203: cache", "--answer", '{"topic": "cache cache"}')
    found = history("audit", "why", "two", *asked, "--top", 10, "--json").json
    assert found["rows_scored"] > 50 and [row["answer"] for row in found["rows"]] == [asked[3]] * 10
    assert history("audit", "why", "two", *asked[:2]).code == 1
