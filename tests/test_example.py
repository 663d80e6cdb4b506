"""examples/house_style, which adds a transform, a filter, a metric and a stage from a package of its own."""

import shutil
import sys

import pytest
from dagster import AssetKey

import mindxtrain_assets as mx
from mindxtrain_assets.core.hashing import digest_file
from mindxtrain_assets.core.user_code import refuse_other_code
from tests.fleet import Fleet, write_day
from tests.support import REPOSITORY, chat, holding, write_rows

EXAMPLE = REPOSITORY / "examples" / "house_style"
RECIPE = EXAMPLE / "recipe.yaml"
ROWS = [chat("where is TICKET-4711", "a rare answer"), chat("why", "Sorry, no idea")]


def run(fleet, model_dir, name, until="manifest", **changes):
    tiny = {"model.name": model_dir, "autotune.enabled": False, "data.holdout.share": 0.1}
    tiny |= {"eval.holdout.max_new_tokens": 4, "mei": {"context_tiers": [32], "requests": 2, "new_tokens": 2}}
    return mx.run(RECIPE, data=fleet.dreams, name=name, overrides=tiny | changes, until=until, home=fleet.home)


@pytest.fixture(scope="module")
def made(tmp_path_factory, model_dir):
    fleet = Fleet(tmp_path_factory.mktemp("example") / "home")
    write_rows(write_day(fleet.dreams, 1) / "ltm" / "ann" / "20260101_015959_training.jsonl", ROWS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        run(fleet, model_dir, "styled")
    del sys.modules["house_style"]
    return fleet


@pytest.fixture
def fleet(made, tmp_path):
    return made.copy_to(tmp_path / "copy")


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A copy that a test may edit."""
    monkeypatch.syspath_prepend(tmp_path)
    yield shutil.copy(EXAMPLE / "house_style.py", tmp_path / "house_style.py")
    sys.modules.pop("house_style", None)


@pytest.mark.slow
def test_each_part_does_its_work_and_the_receipt_names_its_code_without_needing_it(made):
    generation = mx.open_generation("styled", home=made.home)
    asked = [row["messages"][0]["content"] for row in generation.rows()]
    assert "where is TICKET-0" in asked and "why" not in asked
    assert generation.summary("packed_shards")["funnel"]["set_aside"]["filtered"] == 1
    assert generation.scores()["lookup"]["holdout_custom/words"] == 3
    assert generation.summary("common_answers")["distinct_answers"] == 5
    assets, digest = generation.verify()["lineage"]["assets"], digest_file(EXAMPLE / "house_style.py")
    named = {name for name, record in assets.items() if digest in record["cause"]["outside"].values()}
    assert named == {"dream_snapshot", "eval_report", "common_answers"} and "house_style" not in sys.modules


def test_a_change_to_the_stage_s_file_fails_the_receipt(fleet):
    (fleet.run_folder("styled") / "common_answers.json").write_text("[]")
    result = fleet("receipt", fleet.run_folder("styled"))
    assert (result.code, "common_answers.json" in result.err) == (2, True)


def test_the_stage_is_an_asset_with_its_edges_and_its_check(module, tmp_path):
    graph = mx.build_defs(RECIPE, home=tmp_path / "home").resolve_asset_graph()
    node = graph.get(AssetKey("common_answers"))
    assert (node.parent_keys, node.child_keys) == ({AssetKey("dream_corpus")}, {AssetKey("manifest")})
    assert [key.name for key in node.check_keys] == ["answers_vary"]


def test_a_pod_with_another_version_of_the_package_refuses(made, module):
    record = mx.open_generation("styled", home=made.home).verify()["lineage"]["assets"]["common_answers"]
    refuse_other_code(record["cause"]["outside"])
    module.write_text(module.read_text() + "# Another version.\n")
    with pytest.raises(mx.MindxtrainError, match="the code of house_style:COMMON_ANSWERS differs"):
        refuse_other_code(record["cause"]["outside"])


@pytest.mark.slow
def test_an_edit_takes_effect_in_the_same_process_and_a_purge_takes_every_copy(fleet, module, model_dir):
    assert run(fleet, model_dir, "draft", "common_answers").summary("common_answers")["distinct_answers"] == 5
    module.write_text(module.read_text().replace("len(counts)", "-1").replace("share <= 0.5", "share <= 0.001"))
    with pytest.raises(mx.MindxtrainError, match=r"answers_vary of common_answers failed for draft: the commonest"):
        run(fleet, model_dir, "draft", "common_answers")
    assert mx.open_generation("draft", home=fleet.home).summary("common_answers")["distinct_answers"] == -1

    assert sum(path.name == "common_answers.json" for path in holding(fleet.home, "a rare answer")) == 3
    (row,) = fleet.lines("audit", "search", "a rare answer")
    assert fleet("audit", "forget", row["row_id"], "--purge").code == 0
    assert holding(fleet.home, "a rare answer") == [] and fleet("receipt", fleet.run_folder("styled")).code == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('Artifact("common_answers", ', 'Artifact("checkpoint", ', "the name checkpoint is taken"),
        ('"common_answers.json"', '"manifest.json"', "manifest.json is taken"),
        ("inputs=(artifacts.DREAM_CORPUS,)", "inputs=(artifacts.RECEIPT,)", "its input manifest is not"),
        ("inputs=(", 'settings=("data.seq_length",), inputs=(', "the recipe has no key data.seq_length"),
        ("house_style:count_answers", "house_style:count", "cannot load house_style:count"),
        ("inputs=(artifacts.DREAM_CORPUS,)", "inputs=(artifacts.CURATION,)", "Add that to the stage's inputs"),
        ("return Outcome(", "return dict(", r"returned a dict\. Return None, or Outcome"),
        ("len(counts)", "float('nan')", "is no JSON"),
        ("counts.total()", "0", "common_answers failed: ZeroDivisionError"),
    ],
)
@pytest.mark.slow
def test_a_faulty_stage_is_named_with_its_fix(fleet, module, model_dir, old, new, said):
    module.write_text(module.read_text().replace(old, new))
    with pytest.raises(mx.MindxtrainError, match=said):
        run(fleet, model_dir, "faulty", "common_answers")
