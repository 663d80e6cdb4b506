import base64
from pathlib import Path

import pytest
from dagster import AssetKey, DagsterRunStatus

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory
from mindxtrain_assets.graph.code_location import JOB
from mindxtrain_assets.pipeline.display import code, table
from mindxtrain_assets.resources.instance import open_instance
from tests.graphs import build_definitions

SNAPSHOT = Path(__file__).with_name("graph.txt")


@pytest.fixture(scope="module")
def job(cli):
    return build_definitions(cli.home).resolve_job_def(JOB)


@pytest.fixture
def instance(cli, first):
    with open_instance(cli.home) as opened:
        yield opened


def test_the_graph_is_the_reviewed_one(job):
    nodes = sorted(job.asset_layer.asset_graph.asset_nodes, key=lambda node: node.key)
    lines = []
    for node in nodes:
        assert node.description and node.partitions_def.name == "generation"
        parents = sorted(key.to_user_string() for key in node.parent_keys)
        lines.append(" ".join([node.key.to_user_string(), "<-", *parents]))
        lines += sorted(f"  check {key.name}" for key in node.check_keys)
    assert lines == SNAPSHOT.read_text().splitlines()


def test_every_input_that_a_record_or_the_manifest_names_is_an_asset_and_a_drawn_edge(job, first_folder):
    graph, records = job.asset_layer.asset_graph, read_json(first_folder / "manifest.json")["lineage"]["assets"]
    named = {name: record["cause"]["inputs"] for name, record in records.items()} | {"manifest": records}
    assert len(records) == 14
    for name, inputs in named.items():
        assert {AssetKey(source) for source in inputs} <= graph.get(AssetKey(name)).parent_keys, name


def latest(instance, name):
    records = instance.fetch_materializations(AssetKey(name), limit=1000, ascending=True).records
    return next(record.asset_materialization for record in records if record.partition_key == "tiny")


def test_a_data_version_is_the_digest_of_the_files(instance, first_folder):
    assert latest(instance, "checkpoint").tags["dagster/data_version"] == digest_directory(first_folder / "checkpoint")


def test_assets_show_what_an_operator_looks_for(instance):
    def shown(asset, key):
        return latest(instance, asset).metadata[key].value

    assert "| trained | 48 |" in shown("packed_shards", "row funnel")
    assert shown("dream_corpus", "sample rows").endswith("/tiny/rows")
    assert b"<polyline" in base64.b64decode(shown("checkpoint", "loss curve").split(",")[1][:-1])
    assert "| base | new | lookup | majority |" in shown("eval_report", "base, new and baselines")
    assert "decode" in shown("mei_score", "breakdown")
    assert shown("checkpoint", "blake3") in shown("manifest", "digests")


def materialize(job, instance, name, assets, **config):
    instance.add_dynamic_partitions("generation", [name])
    return job.execute_in_process(
        {"ops": {"recipe": {"config": config}}} if config else None,
        instance=instance,
        partition_key=name,
        asset_selection=[AssetKey(asset) for asset in assets],
        raise_on_error=False,
    )


def failure(result):
    assert result.dagster_run.status == DagsterRunStatus.FAILURE
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_a_partition_name_cannot_leave_the_store(job, instance, cli):
    assert "cannot name a generation" in failure(materialize(job, instance, "../../x", ["recipe"]))
    assert not (cli.home.parent / "x").exists()


@pytest.mark.slow
def test_one_asset_alone_refuses_missing_or_stale_inputs(job, instance, cli, recipe_file):
    assert "Materialize recipe first" in failure(materialize(job, instance, "by-hand", ["checkpoint"]))
    assert cli("run", recipe_file, "--name", "by-hand", "--until", "autotune_plan").code == 0
    assert materialize(job, instance, "by-hand", ["recipe"], overrides=["data.max_samples=8"]).success
    assert "corpus_tables of by-hand was made from another recipe" in failure(
        materialize(job, instance, "by-hand", ["checkpoint"])
    )


def test_row_text_stays_text_in_markdown():
    assert code("```\n![x](y)").text.startswith("````text\n")
    assert table(["a"], [["x | <b>[y](z)\nw"]]).text.splitlines()[-1] == r"| x \| \<b\>\[y\]\(z\) w |"
