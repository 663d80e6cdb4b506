import gzip
import json
import subprocess
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindxtrain_assets.data.conversation import prompt_id, row_id
from mindxtrain_assets.data.reading import limits
from mindxtrain_assets.data.reading.reader import read_rows
from tests.support import PROGRAM, chat, shared

ROWS = [chat("Où?", "Là\u2028bas 🔑"), chat("Why?", "Because.")]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(tmp_path, data):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_rows(path))


def test_ids_never_change():
    """Stored generations hold these."""
    assert row_id(chat("Why?", "Because.")) == "85f416089f609cdf84333c2849bc7696"
    assert (
        prompt_id(chat("Why?", "Because.")) == prompt_id(chat("Why?", "No idea.")) == "4e18371a465dde5071272efb04d82a05"
    )


@pytest.mark.parametrize(
    "data",
    [
        "\r\n".join(LINES).encode("utf-8-sig"),
        "\r".join(LINES),
        "\n".join(LINES).encode("utf-16"),
        "\n".join(LINES).encode("utf-16-le"),
        "\n\n".join(f"\ufeff{line}" for line in LINES),
        unicodedata.normalize("NFD", "\n".join(LINES)),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        "\n".join(LINES).replace('"role"', '"Role"').replace('"user"', '"USER"'),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, data):
    assert [row.conversation for row in read(tmp_path, data)] == ROWS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"messages": [{"role": "user", "content": "cut', "not valid JSON"),
        (b'{"messages": "\xe4\xb8', "not valid UTF-8"),
        (b"[1, 2]", "not a JSON object"),
        (b'{"other": 1}', "no conversation"),
        (b'{"text": "one", "text": "two"}', "has the key text twice"),
        (b'{"text": "one", "x": ' + b"[" * 101 + b"]" * 101 + b"}", "nested too deeply"),
        (b"[" * 100_000, "nested too deeply"),
        (json.dumps(chat("q", None)).encode(), "null or empty"),
        (json.dumps(chat("q", "\ud83d")).encode(), "surrogate"),
        (json.dumps(chat("q", "a")).replace("assistant", "asistant").encode(), "Did you mean assistant?"),
        (json.dumps(chat([{"type": "image_url", "image_url": {}}], "a")).encode(), "more images than it has"),
        (json.dumps(chat([{"type": "input_audio"}], "a")).encode(), "not text or an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(tmp_path, line, cause):
    before, bad, after = read(tmp_path, b"\n".join([LINES[0].encode(), line, LINES[1].encode()]))
    assert [before.conversation, after.conversation] == ROWS
    assert (bad.line, bad.conversation) == (2, None)
    assert cause in bad.reason


def test_an_overlong_line_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", 200)
    rows = read(tmp_path, f"{'x' * 1000}\n{LINES[1]}")
    assert [(row.line, row.conversation) for row in rows] == [(1, None), (2, ROWS[1])]


def test_a_cut_array_keeps_its_whole_rows_and_says_so(tmp_path):
    whole, cut = read(tmp_path, f"[\n{LINES[0]},\n{LINES[1][:30]}")
    assert (whole.line, whole.conversation, cut.line) == (2, ROWS[0], 3)
    assert "rest of this file" in cut.reason


@pytest.mark.parametrize("most", [150, 151, 173, 400])
@pytest.mark.parametrize("big", [chat("q", 'a "]}\\' * 300), {"x": [[False, 1.5]] * 300}], ids=["text", "lists"])
def test_an_array_is_read_through_a_window_past_an_overlong_row(tmp_path, monkeypatch, most, big):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", most)
    rows = read(tmp_path, "[\n" + ",\n".join([*LINES * 3, json.dumps(big), *LINES]) + "]")
    assert [(row.line, row.conversation) for row in rows] == list(enumerate([*ROWS * 3, None, *ROWS], 2))
    assert "longer than" in rows[6].reason and not rows[6].stops_run


def test_a_fifty_megabyte_line_is_set_aside_in_little_memory(tmp_path):
    huge = "x" * 50_000_000
    (tmp_path / "a.jsonl").write_text(f'{{"text": "{huge}"}}\n{LINES[0]}')
    (tmp_path / "b.json").write_text(f'[{{"text": "{huge}"}}, {LINES[1]}]')
    (tmp_path / "c.csv").write_text(f'prompt,completion\nq,"{huge}\nmore"\nq,a\n')
    capped = ["sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh", *PROGRAM]
    found = json.loads(subprocess.check_output([*capped, "dataset", "check", tmp_path, "--json"]))
    assert (found["rows_kept"], [row["reason"][:11] for row in found["rejected"]]) == (3, ["longer than"] * 3)


KEYS = """messages role content tool_calls function function_call arguments name tools instruction input output prompt
completion chosen rejected label history text system Role"""
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["", "user", "assistant", "tool", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
)


@given(json_values)
def test_any_json_line_is_kept_or_has_a_reason(tmp_path, value):
    _, row = read(tmp_path, f"{LINES[0]}\n{json.dumps(value)}")
    assert (row.row_id is None) != (row.reason is None)


SAMPLES = [
    "\n".join(LINES).encode(),
    json.dumps(ROWS, indent=1).encode(),
    b'prompt,completion,messages\nq,"a, ""b""\nc",\n,,"[{""role"": ""user"", ""content"": ""q""}]"\n',
    gzip.compress("\n".join(LINES).encode()),
]
pieces = st.sampled_from([*(bytes([c]) for c in b'"\\[]{},:\n\r\0\xff'), b""]) | st.binary(max_size=3)


@settings(max_examples=400)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 3), pieces), max_size=4))
def test_a_damaged_file_gives_rows_and_reasons_in_order(tmp_path, data, edits):
    for at, length, piece in edits:
        data = data[: at % len(data)] + piece + data[at % len(data) + length :]
    rows = read(tmp_path, data)
    assert rows and all((row.row_id is None) != (row.reason is None) for row in rows)
    assert [row.line for row in rows] == sorted(row.line for row in rows)
    assert all(row.raw is not None for row in rows[:-1] if row.stops_run)
    json.dumps([row.reason for row in rows], ensure_ascii=False).encode()


def test_the_shared_forms_are_one_corpus():
    forms = shared("cases/forms")
    expected = [row.row_id for row in read_rows(forms / "clean.jsonl")]
    assert len(set(expected) - {None}) == 3
    for path in forms.iterdir():
        assert [row.row_id for row in read_rows(path)] == expected, path.name


def test_the_shared_faulty_files_lose_one_row_each():
    for path in shared("cases/faulty").iterdir():
        rows = list(read_rows(path))
        assert len(rows) == 3
        assert [row.line for row in rows if row.reason] == [3 if "torn" in path.name else 2], path.name
