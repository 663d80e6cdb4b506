import csv
import gzip
import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.data.reading.reader import read_rows
from tests.support import chat

PAIRS = [("Où, et quand?", 'Il dit "là";\n\tdemain'), ("007", "None"), (" padded ", "[1, 2]")]
ROWS = [chat(*pair) for pair in PAIRS]


def read(tmp_path, name, data):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_rows(tmp_path / name))


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_struct_array(pa.array(rows)), data := io.BytesIO(), row_group_size=2)
    return data.getvalue()


def tar(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("rows.jsonl")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


HEADED = [("Prompt", "COMPLETION"), *PAIRS]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("comma.csv", table(HEADED).encode("utf-8-sig")),
        ("semicolon.csv", "sep=;\n" + table([*HEADED, ("", "")], delimiter=";")),
        ("unicode.tsv", table(HEADED, delimiter="\t").encode("utf-16")),
        ("tabs.csv", table(HEADED, delimiter="\t", lineterminator="\n").replace("\n", "\r")),
        ("nameless", table(HEADED, quoting=csv.QUOTE_ALL)),
        ("json.csv", table([("id", "messages"), *((1, json.dumps(row["messages"])) for row in ROWS)])),
        ("pandas.csv", table([("", "messages"), *((1, row["messages"]) for row in ROWS)])),
        ("alpaca.csv", table([("instruction", "input", "output"), *((q, "NULL", a) for q, a in PAIRS)])),
        ("rows.csv.gz", gzip.compress(table(HEADED).encode())),
        ("rows.json.gz", gzip.compress(json.dumps(ROWS).encode("utf-16"))),
        ("misnamed.csv", "\n".join(map(json.dumps, ROWS))),
        ("rows.parquet", parquet(ROWS)),
        ("mixed.parquet", parquet([*ROWS[:2], dict(zip(("prompt", "completion"), PAIRS[2], strict=True))])),
        ("rows.parquet.gz", gzip.compress(parquet(ROWS))),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_format_gives_the_same_rows(tmp_path, name, data):
    assert [row.conversation for row in read(tmp_path, name, data)] == ROWS


def test_parquet_does_not_mix_the_arguments_of_tool_calls(tmp_path):
    def calling(**arguments):
        call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
        return {"messages": [{"role": "user", "content": "q"}, call]}

    rows = [calling(a=1), calling(b="x")]
    assert [row.conversation for row in read(tmp_path, "x", parquet(rows))] == [
        read_value(1, row).conversation for row in rows
    ]


cells = st.text('ab ,;\t"\n\\é', min_size=1).map("x{}".format)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t|"))
def test_any_table_comes_back_with_its_lines(tmp_path, pairs, delimiter):
    rows = read(tmp_path, "rows.csv", table([HEADED[0], *pairs], delimiter=delimiter))
    assert [row.conversation for row in rows] == [chat(*pair) for pair in pairs]
    assert rows[-1].line == len(pairs) + 1 + "".join(map("".join, pairs[:-1])).count("\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"q,a,b", "has 3 cells"),
        (b"q", "has 1 cells"),
        (b"q,", "null or empty"),
        (b'"q" said,a', "quote"),
        (b"q,NULL", 'a bare NULL is an empty cell, and "NULL" is the word'),
        (b"prompt,completion", "repeats the header"),
    ],
)
def test_a_bad_table_row_costs_only_itself(tmp_path, line, cause):
    before, bad, after = read(tmp_path, "rows.csv", b"prompt,completion\nq,1\n" + line + b"\nq,2")
    assert (before.conversation, bad.line, after.conversation) == (chat("q", "1"), 3, chat("q", "2"))
    assert cause in bad.reason and not bad.stops_run


def test_a_quoted_null_is_a_word_and_a_header_alone_says_so(tmp_path):
    assert read(tmp_path, "rows.csv", 'prompt,response\nq,"NULL"')[0].conversation == chat("q", "NULL")
    assert "no row follows" in read(tmp_path, "rows.csv", "prompt,response\n")[0].reason


@pytest.mark.parametrize("line", ["Exported on Monday", "Text", "Messages,"])
def test_a_title_is_reported(tmp_path, line):
    title, row = read(tmp_path, "rows.csv", f"{line}\n\nprompt,completion\nq,a")
    assert ("above the header" in title.reason, row.line, row.conversation) == (True, 4, chat("q", "a"))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("rows.csv", "q,a\nr,b", "no header names the columns"),
        ("rows.csv", "prompt,completion,Prompt\nq,a,r", "prompt twice"),
        ("rows.csv", 'prompt,completion\nq,"a\nr,b\ns,c', "quote is not closed"),
        ("rows.jsonl.gz", gzip.compress(json.dumps(ROWS).encode())[:-12], "cut short"),
        ("rows.parquet", parquet(ROWS)[:-20], "damaged or cut short"),
        ("rows.csv", b"PK\x03\x04", "workbook"),
        ("rows.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("rows.csv", "prompt;response\nq;café".encode("cp1252"), "Windows-1252"),
        ("rows.jsonl", json.dumps(ROWS[0], ensure_ascii=False).encode("cp1252"), "Windows-1252"),
        ("rows.tsv", 'prompt\tresponse\nA?\t"Up\nB?\t5"', "a quote opens here and closes on line 3"),
        ("rows.jsonl.gz", tar(json.dumps(ROWS[0]).encode()), "tar archive"),
        ("rows.json", '{"prompt": ["a", "b"], "response": ["c", "d"]}', "columns of a table"),
        ("rows.json", json.dumps({"messages": {"0": ROWS[0]["messages"]}}), "orient='records'"),
        ("rows.json", '{"columns": ["prompt"], "index": [0], "data": [["a"]]}', "columns of a table"),
    ],
    ids=range(14),
)
def test_a_file_that_cannot_be_read_to_its_end_names_the_cause(tmp_path, name, data, cause):
    (row,) = read(tmp_path, name, data)
    assert row.stops_run and cause in row.reason
