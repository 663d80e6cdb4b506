import gzip
import json

import pytest

from mindxtrain_assets.data.conversation import corpus_hash, row_id
from tests.support import Program, chat, sets, shared, write_rows

ROWS = [chat(f"question {n}", "answer") for n in range(4)]


@pytest.fixture
def check(tmp_path):
    yield lambda *arguments: Program(tmp_path / "home")("dataset", "check", *arguments)
    assert not (tmp_path / "home").exists()


@pytest.fixture
def folder(tmp_path):
    write_rows(tmp_path / "data [1]" / "a.jsonl", [*ROWS[:2], ROWS[0], {"x": 1}])
    write_rows(tmp_path / "data [1]" / "deep" / "b.JSONL", ROWS[2:3])
    (tmp_path / "data [1]" / "deep" / "c.csv.gz").write_bytes(gzip.compress(b"prompt,completion\nquestion 3,answer"))
    (tmp_path / "data [1]" / "notes.xlsx").write_text("")
    return tmp_path / "data [1]"


def test_a_folder_is_accounted_for(check, folder):
    result = check(folder, "--json")
    found = result.json
    assert [found[key] for key in ("rows_read", "rows_kept", "duplicates")] == [6, 4, 1]
    assert [(row["file"], row["line"]) for row in found["rejected"]] == [("a.jsonl", 4)]
    assert found["corpus_hash"] == corpus_hash(map(row_id, ROWS))
    assert "were not read: notes.xlsx" in result.err
    assert "6 read = 4 kept + 1 duplicate + 1 rejected\n  a.jsonl:4: no conversation" in check(folder).out


@pytest.mark.parametrize(("pattern", "kept"), [("*.jsonl", 2), ("**/*.gz", 1), ("de*", 2), ("**", 4), ("*/?.*", 2)])
def test_a_glob(check, folder, pattern, kept, monkeypatch):
    assert check(folder / pattern, "--json").json["rows_kept"] == kept
    monkeypatch.chdir(folder)
    assert check(pattern, "--json").json["rows_kept"] == kept


def test_nothing_usable_exits_1(check, folder):
    result = check(write_rows(folder / "bad.jsonl", [{"x": 1}]), "--json")
    assert (result.code, json.loads(result.out)["rows_kept"], "bad.jsonl:1" in result.err) == (1, 0, True)
    assert "matches no" in check(folder / "*.parquet").err
    assert "does not exist" in check(folder / "absent" / "*.csv").err
    assert check().code == 2


@pytest.mark.slow
def test_dreams_are_found_from_any_of_their_folders(check, dreams, first_folder):
    in_a_run = json.loads((first_folder / "corpus" / "index.json").read_text())["corpus_hash"]
    assert {check(path, "--json").json["corpus_hash"] for path in (dreams, dreams / "ltm")} == {in_a_run}
    assert check(dreams / "ltm" / "synthetic_scribe", "--json").json["rows_kept"] == 21


def test_with_a_recipe_it_says_what_would_not_fit(check, recipe_file, tmp_path):
    rows = [ROWS[0], chat("long " * 80, "a"), chat("longer " * 80, "a"), ROWS[1] | {"label": False}]
    path = write_rows(tmp_path / "rows.jsonl", rows)
    assert check(path, "--json").json["kinds"] == {"chat": 3, "undesirable": 1}
    found = check(path, "--recipe", recipe_file, *sets(data__seq_len=64), "--json").json
    assert ([row["line"] for row in found["tokens"]["would_not_fit"]], found["rows_kept"]) == ([2, 3], 3)
    assert f"Set data.seq_len={found['tokens']['row']['max']}" in found["would_stop_a_run"][0]
    assert "1 rows fit in 64 tokens" in check(path, "--recipe", recipe_file, *sets(data__seq_len=64)).out


def test_the_shared_cases(check):
    forms = [check(path, "--json").json for path in shared("cases/forms").iterdir()]
    assert len({found["corpus_hash"] for found in forms}) == 1
    assert all((found["rows_kept"], found["rejected"]) == (3, []) for found in forms)
    for path in shared("cases/faulty").iterdir():
        found = check(path, "--json").json
        assert (found["rows_kept"], [row["file"] for row in found["rejected"]]) == (2, [path.name])
    assert check(shared("cases/tool_call.jsonl"), "--json").json["rows_kept"] == 1
