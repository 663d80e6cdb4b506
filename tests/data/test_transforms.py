import json
import re
import sys

import pytest

from mindxtrain_assets.api.confinement import confine
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json, read_jsonl
from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.data.conversation import row_id
from mindxtrain_assets.data.reading.read import read_value
from mindxtrain_assets.data.transforms import Transforms
from mindxtrain_assets.recipe.load import load_recipe
from tests.fleet import Fleet, write_recipe
from tests.support import chat, holding, sets, write_rows

CALL = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"x": 1}}}]}
ASKED, ANSWERED = chat("q", "a")["messages"]
PLUGIN = """
import mindxtrain_assets

def mark(row):
    asked, answered = row["messages"]
    if "skip" in asked["content"]:
        return None
    asked["content"] = asked["content"].lower()
    answered["content"] = answered["content"].replace("KEY", "ghp_" + "a1B2" * 9).replace("hidden", "private") + "!"
    return row

LENGTH = mindxtrain_assets.Metric("length", lambda answer: len(answer.references[0]))
"""


@pytest.fixture
def as_imported(monkeypatch):
    """The real loader would import the `tests` package anew once one of its files has been edited."""
    monkeypatch.setattr("mindxtrain_assets.recipe.user_functions.load_users", lambda reference, _: resolve(reference))


def shout(row):
    row["messages"][0]["content"] += "!"
    return row


@pytest.mark.parametrize(
    "written",
    [
        {"text": "plain text"},
        chat("q", "a", "system") | {"label": False},
        {"messages": [ASKED, CALL, {"role": "tool", "content": "2"}, ANSWERED], "tools": [{"name": "f"}]},
        {"prompt": "q", "chosen": "a", "rejected": "b"},
        {"chosen": [ASKED, ANSWERED] * 3, "rejected": [ASKED, ANSWERED, *chat("q", "b")["messages"]]},
        chat("see <image>", "a") | {"images": ["data:image/png;base64,AAAA"]},
    ],
)
def test_every_form_of_row_passes_through_whole(written, as_imported):
    before = read_value(1, written)
    after = Transforms((f"{__name__}:shout",)).apply(before, "f")
    assert after.conversation == shout(read_value(1, written).conversation) != before.conversation
    assert (after.row_id, after.transformed_id) == (before.row_id, row_id(after.conversation))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda row: int(row["messages"][0]["content"]), r"raised ValueError at test_transforms.py:\d+, on the row at"),
        (lambda row: sys.exit(0), "raised SystemExit"),
        (lambda row: True, "a bool without a list of messages"),
        (lambda row: row | {"note": 1}, "would not be used: note"),
        (lambda row: {"messages": ["private"]}, "a message is not a dict"),
        (lambda row: {"messages": row["messages"][:1]}, "no assistant answer"),
        (lambda row: {"messages": [ASKED, ANSWERED | {"rating": 1}]}, r"messages.rating looks like a label\n"),
        (lambda row: chat("q", "\ud800"), "surrogate"),
    ],
)
def test_a_fault_names_the_function_and_the_line_and_no_text(function, message, monkeypatch, as_imported):
    monkeypatch.setitem(globals(), "faulty", function)
    with pytest.raises(InputError, match=message) as raised:
        Transforms((f"{__name__}:faulty",)).apply(read_value(7, chat("private", "a")), "rows.jsonl")
    assert re.match(rf"data.transforms: {__name__}:faulty .*rows.jsonl:7", str(raised.value), re.DOTALL)
    assert "private" not in str(raised.value)


@pytest.mark.parametrize("name", ["fnmatch", "__all__", "absent"])
def test_a_reference_must_name_a_function_of_one_row(name):
    with pytest.raises(InputError, match=f"data.transforms: .*{name}"):
        Transforms((f"fnmatch:{name}",))


@pytest.mark.parametrize("key", ["data.transforms", "eval.metrics"])
def test_the_keys_are_stored_only_when_set_and_never_come_from_the_network(key):
    assert key not in load_recipe("quickstart").flat()
    with pytest.raises(InputError, match=f"{key}: a submitted recipe may not run code"):
        confine(load_recipe("quickstart", {key: ["os:abort"]}), [])


@pytest.mark.slow
def test_transformed_rows_through_a_line_of_generations(tmp_path, model_dir, monkeypatch):
    def install(code):
        (tmp_path / "plugin.py").write_text(code)
        monkeypatch.delitem(sys.modules, "plugin", raising=False)

    def trained(name):
        return {row["row_id"]: row["messages"] for row in read_jsonl(fleet.run_folder(name) / "corpus/train.jsonl")}

    monkeypatch.syspath_prepend(tmp_path)
    install(PLUGIN)
    fleet, plain = Fleet(tmp_path / "home"), [chat(f"Q{n}", f"a{n}") for n in range(30)]
    write_recipe(fleet.recipe, model_dir)
    twins = [chat("TWIN", "hidden"), chat("Twin", "hidden")]
    source = write_rows(tmp_path / "rows.jsonl", [chat("skip", "a"), chat("q", "KEY"), *twins, *plain])
    own = sets(data__transforms="[plugin:mark]", eval__metrics="[plugin:LENGTH]", train__schedule__epochs=1)

    shown = fleet.lines("dataset", "show", source, "--recipe", fleet.recipe, *own)
    assert [row.get("set_aside", "")[:12] for row in shown[:4]] == ["plugin:mark ", "holds an API", "", "repeats rows"]
    assert shown[2]["pieces"][1]["text"].startswith("private!")
    assert fleet("dataset", "check", source, "--json", *own).json["rows_kept"] == 31

    scores = fleet.make("one", *own, data=source).json["eval"]["scores"]
    assert len({scores[who]["holdout_custom/length"] for who in ("base", "new", "lookup")}) == 1
    ledger = list(read_jsonl(fleet.run_folder("one") / "corpus/ledger.jsonl"))
    assert [(row["line"], row["fate"]) for row in (*ledger[:2], ledger[3])] == [
        (1, "filtered"),
        (2, "secret"),
        (4, "transformed duplicate"),
    ]
    receipt = (fleet.run_folder("one") / "manifest.json").read_text()
    assert "the code of plugin:mark" in receipt and "the code of plugin:LENGTH" in receipt
    learned = trained("one").keys() & set(map(row_id, plain))
    assert fleet("audit", "trace", min(learned), "--json").json["generations"] == ["one"]
    assert fleet("promote", "one", "--force", "--reason", "a test").code == 0

    # Every prompt gets another id, and a learned row must not move into the hold-out with it.
    install(PLUGIN.replace(".lower()", '.lower() + "?"').replace('"!"', '"!!"'))
    write_rows(source, [*twins, *plain, *(chat(f"new {n}", "b") for n in range(8))])
    assert fleet.make("two", *own, "--until", "packed_shards", data=source).json
    assert not learned & {row["row_id"] for row in read_jsonl(fleet.run_folder("two") / "corpus/holdout.jsonl")}
    assert learned & trained("two").keys()
    assert {messages[1]["content"].count("!") for messages in trained("two").values()} == {2}
    summary = read_json(fleet.run_folder("two") / "lineage/packed_shards.json")["summary"]
    assert summary["rows_tokenized"] == len(trained("two"))

    # The rows have left the source, so they are carried over as they were stored. A forgotten one stays out.
    assert holding(fleet.home, "private!")
    assert fleet("audit", "forget", row_id(twins[0]), "--purge").code == 0
    assert not holding(fleet.home, "private!") and not holding(fleet.home, '"hidden"')
    other = write_rows(tmp_path / "other.jsonl", [*twins, *(chat(f"new {n}", "b") for n in range(8))])
    assert fleet.make("three", *own, *sets(incremental__start="relearn"), "--until", "dream_corpus", data=other).json
    assert {trained("three")[row][1]["content"].count("!") for row in learned} == {1}
    assert not holding(fleet.home, "private!") and "twin" not in json.dumps(trained("three"))
