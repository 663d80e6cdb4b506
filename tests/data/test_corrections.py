import pytest

from mindxtrain_assets.data.corrections import replaced_rows
from tests.support import write_rows

OLD, NEW = "ann/20260101_020000_training.jsonl", "ann/20260102_020000_training.jsonl"


def snapshot(folder, files):
    """A row is its prompt's letter and its answer; `+` marks a preference pair."""
    rows = [
        {"file": file, "line": line, "row_id": row, "prompt_id": row[0]} | ({"kind": "pair"} if "+" in row else {})
        for file, text in files.items()
        for line, row in enumerate(text.split(), 1)
    ]
    return write_rows(folder / "rows.jsonl", rows).parent


@pytest.mark.parametrize(
    ("history", "replaced"),
    [
        ([{"faq": "a30 b1"}, {"faq": "a14 b1"}], {"a30"}),
        ([{OLD: "a30"}, {OLD: "a14"}], {"a30"}),
        ([{"faq-v1": "a30 b1"}, {"faq-v2": "b1 a14"}], {"a30"}),
        ([{"faq": "b1 a30 c1"}, {"faq": "b1 c1"}], {"a30"}),
        ([{"faq": "b1 a30"}, {"faq": "b1 z30"}], {"a30"}),
        ([{OLD: "a30 b1"}, {OLD: "a14 b1"}, {NEW: "c1"}], {"a30"}),
        ([{"faq": "a30"}, {"pairs": "p+"}, {"faq": "a14"}], {"a30"}),
        ([{"faq": "a30"}, {"faq": "a14"}, {"faq": "a30"}], {"a14"}),
        ([{"faq": "a30"}, {"faq": "a30 a14"}], set()),
        ([{OLD: "a30 b1"}, {NEW: "a14"}], set()),
        ([{"log": "a1 b1"}, {"log": "c1 d1"}], set()),
        ([{"log": "a1 b1"}, {"log": "b1 c1"}], set()),
        ([{"faq": "a30"}, {"pairs": "a+"}], set()),
    ],
)
def test_a_correction_replaces_a_row_and_rotation_does_not(tmp_path, history, replaced):
    assert replaced_rows(snapshot(tmp_path / str(number), files) for number, files in enumerate(history)) == replaced
