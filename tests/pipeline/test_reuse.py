import os
import shutil
import signal

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory, digest_files
from tests.support import chat, sets, write_rows


def built(result):
    return {name for name, reused in result.json["reused"].items() if not reused}


def test_running_again_reuses_everything_and_changes_nothing(cli, recipe_file, first_folder):
    before = digest_directory(first_folder)
    assert built(cli("run", recipe_file, "--json")) == set()
    assert (digest_directory(first_folder), signal.getsignal(signal.SIGTERM)) == (before, signal.SIG_DFL)
    assert [entry["run_id"] for entry in cli("mei", "history", "-n", "0", "--json").json].count("tiny") == 1


def test_another_name_reuses_the_artifacts_and_shares_the_sources(cli, recipe_file, first_folder):
    assert built(cli("run", recipe_file, "--name", "twin", "--json")) == {"recipe", "manifest", "gate"}
    twin = cli.run_folder("twin")
    assert cli("receipt", twin).code == 0
    source = next((twin / "snapshot" / "sources").iterdir())
    assert os.path.samefile(source, first_folder / source.relative_to(twin))  # noqa: PTH121
    weights = "checkpoint/adapter_model.safetensors"
    assert not (twin / weights).samefile(first_folder / weights)


def test_a_finished_generation_refuses_another_recipe(cli, recipe_file, first_folder):
    before = digest_directory(first_folder)
    result = cli("run", recipe_file, *sets(train__optimizer__lr=0.5))
    assert result.code == 1
    assert "train.optimizer.lr" in result.err and "--name" in result.err
    assert digest_directory(first_folder) == before


@pytest.mark.slow
def test_a_finished_generation_refuses_other_data_and_reports_damage(cli, recipe_file, first, dreams, tmp_path):
    data = shutil.copytree(dreams, tmp_path / "memory")
    command = ("run", recipe_file, "--name", "sealed", "--data", data)
    assert cli(*command).code == 0
    added = write_rows(data / "ltm" / "new" / "20260109_000000_training.jsonl", [chat("q", "a")])
    result = cli(*command)
    assert (result.code, "the source files" in result.err) == (1, True)
    added.unlink()
    (cli.run_folder("sealed") / "checkpoint" / "adapter_config.json").write_text("{}")
    result = cli(*command)
    assert (result.code, "checkpoint/adapter_config.json (changed)" in result.err) == (2, True)


@pytest.mark.slow
def test_a_change_rebuilds_only_what_reads_it_and_keeps_the_old(cli, recipe_file, first):
    command = ("run", recipe_file, "--name", "draft", "--until", "checkpoint", "--json")
    assert built(cli(*command)) == {"recipe"}
    assert built(cli(*command, *sets(train__optimizer__lr=0.02))) == {"recipe", "checkpoint"}
    (kept,) = (cli.home / "superseded" / "draft").glob("checkpoint-*/checkpoint")
    assert digest_directory(kept) == first["digests"]["checkpoint"]


@pytest.mark.slow
def test_a_damaged_artifact_is_never_reused(cli, recipe_file, first):
    command = ("run", recipe_file, "--until", "checkpoint", "--json", *sets(train__optimizer__lr=0.03))
    digest = cli(*command, "--name", "damaged").json["digests"]["checkpoint"]
    (cli.run_folder("damaged") / "checkpoint" / "adapter_model.safetensors").write_bytes(b"x")
    result = cli(*command, "--name", "mended")
    assert "checkpoint" in built(result)
    assert digest_directory(cli.run_folder("mended") / "checkpoint") == digest


@pytest.mark.slow
def test_equal_training_rows_do_not_train_again(cli, recipe_file, first, dreams, tmp_path, monkeypatch):
    """The manifest is also made to count its sources, as that of a large corpus does."""
    monkeypatch.setattr("mindxtrain_assets.provenance.receipt.build.MOST_LISTED", 0)
    data = shutil.copytree(dreams, tmp_path / "memory")
    repeated = max(data.glob("ltm/*/*_training.jsonl"), key=lambda path: path.name)
    repeated.write_bytes(repeated.read_bytes() * 2)
    result = cli("run", recipe_file, "--name", "repeats", "--data", data, "--until", "manifest", "--json")
    assert (
        "packed_shards" in built(result) and "checkpoint" not in built(result) and "checkpoint: step" not in result.err
    )
    assert result.json["digests"]["packed_shards"] != first["digests"]["packed_shards"]
    own, theirs = (digest_files(cli.run_folder(name), "checkpoint", "learned.json") for name in ("repeats", "tiny"))
    assert own == theirs and cli("receipt", cli.run_folder("repeats")).code == 0
    manifest = read_json(cli.run_folder("repeats") / "manifest.json")
    assert (manifest["schema_version"], manifest["lineage"]["source_count"]) == ("4", 56)
    assert "sources" not in manifest["lineage"]
