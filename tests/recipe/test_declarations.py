"""The declarations of methods, sources and metrics, held against what they name and against the docs."""

import re
from typing import get_args

import pytest

from mindxtrain_assets.core.user_code import resolve
from mindxtrain_assets.data.conversation import Kind
from mindxtrain_assets.extras.axolotl import to_axolotl
from mindxtrain_assets.metrics.tasks import METRICS, OVER_CLASSES
from mindxtrain_assets.recipe.applicability import idle_keys
from mindxtrain_assets.recipe.data import Data
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.methods import AnyMethod
from mindxtrain_assets.recipe.sources import SOURCES
from tests.support import REPOSITORY

METHODS = {get_args(each.model_fields["kind"].annotation)[0]: each for each in get_args(get_args(AnyMethod)[0])}


def table_in(page, first_header):
    """Each name in its first column, with the line."""
    table = (REPOSITORY / "docs" / page).read_text().partition(f"\n| {first_header} |")[2].partition("\n\n")[0]
    return {name: line for line in table.split("\n")[2:] for name in re.findall("`(.+?)`", line.split("|")[1])}


def test_every_method_is_documented_trainable_and_exportable():
    documented = table_in("methods.md", "Kind")
    assert documented.keys() == METHODS.keys()
    for kind, method in METHODS.items():
        assert resolve(method.trainer).__bases__[-1].__name__ in documented[kind]
        assert (resolve(method.objective).task if method.objective else "holdout_loss") in documented[kind]
        assert set(method.row_kinds) <= set(get_args(Kind))
        keys = {"train.method": {"kind": kind}, "data.source": "local", "data.path": "rows.jsonl"}
        assert to_axolotl(load_recipe("quickstart", keys))[0]["datasets"][0]["type"]


def test_every_source_is_documented_and_names_real_keys_and_functions():
    documented = table_in("data.md", "`data.source`")
    assert documented.keys() == SOURCES.keys()
    for name, source in SOURCES.items():
        assert all(callable(resolve(each)) for each in (source.gather, source.check) if each)
        assert {*source.located_by, *source.options, *source.download_keys} <= Data.model_fields.keys()
        assert all(f"`{key}`" in documented[name] for key in (*source.located_by[:1], *source.options))


@pytest.mark.parametrize(
    ("source", "idle"),
    [("hf", "data.cid, data.path"), ("lighthouse", "data.hf_id, data.path, data.split")],
)
def test_the_keys_of_other_sources_are_noted(source, idle):
    keys = {"source": source, "hf_id": "a/b", "path": "rows", "cid": "Qm", "split": "test"}
    assert f"{idle}: no effect, the source is {source}." in idle_keys(load_recipe("quickstart", {"data": keys}))


def test_every_metric_is_documented():
    documented = {name.partition("/")[2] for name in table_in("evaluation.md", "Figure")}
    assert {*METRICS, *OVER_CLASSES} <= documented
