import shutil

from mindxtrain_assets.core.files import read_jsonl
from tests.support import sets, write_rows


def test_a_row_that_was_trained_is_never_scored(cli, recipe_file, first_folder, tmp_path):
    trained, held_out = (
        [{"messages": row["messages"]} for row in read_jsonl(first_folder / "corpus" / f"{side}.jsonl")][:2]
        for side in ("train", "holdout")
    )
    copy, dream = (
        shutil.copytree(first_folder / "checkpoint", tmp_path / "copy"),
        "ltm/a/20260101_000000_training.jsonl",
    )
    score = ("eval-checkpoint", recipe_file, "-c", copy, "-n", 2)
    expected = cli(*score, "--jsonl", write_rows(tmp_path / "held_out.jsonl", held_out)).json
    assert cli(*score, "--jsonl", write_rows(tmp_path / "both.jsonl", trained + held_out)).json == expected

    refused = cli(*score, "--jsonl", write_rows(tmp_path / dream, trained))
    assert (refused.code, refused.out) == (3, "") and "trained on every row" in refused.err
    newest = cli(*score, *sets(data__path=tmp_path))
    assert newest.json == expected and "hold-out is scored" in newest.err
