import json
import shutil

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.hashing import digest_directory, digest_file, walk_files
from mindxtrain_assets.provenance.receipt.verify import verify
from tests.support import shared


def flip(path):
    original = path.read_bytes()
    path.write_bytes(original[:-1] + bytes([original[-1] ^ 1]) if original else b"x")
    return original


def test_a_run_verifies_anywhere(cli, run_copy):
    result = cli("receipt", run_copy / "manifest.json", "--json")
    assert (result.json["verified"], result.json["signed"]) == (True, True)
    assert set(result.json["checks"].values()) == {True}


def test_the_manifest_keeps_the_1x_keys_and_adds_the_lineage(first_folder, dreams, model_dir):
    manifest = read_json(first_folder / "manifest.json")
    assert list(manifest)[:9] == [
        "schema_version", "run_id", "owner", "created_at", "base_model", "rocm_version", "gfx_arch", "git_sha", "blake3"
    ]  # fmt: skip
    assert manifest["blake3"]["checkpoint"] == digest_directory(first_folder / "checkpoint")
    assert manifest["blake3"]["eval_json"] == digest_file(first_folder / "eval" / "lm_eval.json")
    lineage = manifest["lineage"]
    assert (manifest["gfx_arch"], manifest["rocm_version"]) == (
        lineage["hardware"]["gpu_arch"],
        lineage["hardware"]["rocm_version"],
    )
    assert all(digest_file(dreams / source["file"]) == source["blake3"] for source in lineage["sources"])
    assert lineage["base_model"]["files"]["model.safetensors"] == digest_file(model_dir / "model.safetensors")
    assert "torch" in lineage["packages"]
    assert "Recent traces" not in json.dumps(manifest)


def test_a_changed_byte_in_any_file_names_that_file(run_copy):
    for path in walk_files(run_copy):
        if not path.name.startswith("manifest."):
            original = flip(path)
            assert verify(run_copy / "manifest.json")[1].problems() == [f"changed: {path.relative_to(run_copy)}"]
            path.write_bytes(original)


def test_missing_and_added_files_are_named(cli, run_copy, tmp_path):
    (run_copy / "checkpoint" / "adapter_config.json").unlink()
    (run_copy / "quantized" / ".extra").write_text("x")
    (run_copy / "notes.txt").write_text("x")
    (run_copy / "checkpoint" / "link").symlink_to(tmp_path)
    result = cli("receipt", run_copy)
    assert result.code == 2
    assert result.err.splitlines()[:-1] == [
        "missing: checkpoint/adapter_config.json",
        "added: notes.txt",
        "added: quantized/.extra",
        "added: checkpoint/link",
    ]


@pytest.mark.parametrize(
    "place",
    [
        ("run_id",),
        ("git_sha",),
        ("created_at",),
        ("lineage", "packages", "torch"),
        ("base_model",),
        ("gfx_arch",),
        ("blake3", "checkpoint"),
        ("eval_summary", "holdout_json/valid_json"),
        ("lineage", "sources", 0, "blake3"),
        ("lineage", "base_model", "revision"),
        ("lineage", "assets", "checkpoint", "cause", "inputs", "packed_shards"),
        ("lineage", "assets", "checkpoint", "summary", "steps"),
    ],
)
def test_an_edited_manifest_fails(cli, run_copy, place):
    manifest = holder = read_json(run_copy / "manifest.json")
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = 0.99 if isinstance(holder[place[-1]], int | float) else "0" * 64
    (run_copy / "manifest.json").write_text(json.dumps(manifest))
    assert cli("receipt", run_copy).code == 2


@pytest.mark.parametrize("text", [None, "", "[]", '{"run_id": "x"}', '{"schema_version": "9"}'])
def test_a_missing_or_invalid_manifest_exits_1(cli, tmp_path, text):
    if text is not None:
        (tmp_path / "manifest.json").write_text(text)
    result = cli("receipt", tmp_path / "manifest.json")
    assert (result.code, "manifest.json" in result.err) == (1, True)


@pytest.fixture
def v1(tmp_path):
    root = shutil.copytree(shared("cases/v1_run"), tmp_path / "v1", copy_function=shutil.copyfile)
    for folder in [root, *filter(lambda path: path.is_dir(), root.rglob("*"))]:
        folder.chmod(0o755)
    return root


def test_a_1x_run_verifies_as_unsigned(cli, v1):
    for more in ([], ["--config", v1 / "run.yaml"]):
        result = cli("receipt", v1 / "out/runs/v1_fixture/manifest.json", *more)
        assert (result.code, "unsigned" in result.err, '"config_yaml": true' in result.out) == (0, True, True)


def test_any_changed_byte_of_a_1x_run_fails(cli, v1):
    run = v1 / "out/runs/v1_fixture"
    for path in [v1 / "run.yaml", *(path for path in walk_files(run) if path.name != "manifest.json")]:
        original = flip(path)
        assert cli("receipt", run, "--config", v1 / "run.yaml").code == 2, path
        path.write_bytes(original)


def test_a_1x_run_without_its_recipe_says_what_was_not_checked(cli, v1):
    (v1 / "run.yaml").unlink()
    result = cli("receipt", v1 / "out/runs/v1_fixture", "--json")
    assert result.json["checks"]["config_yaml"] is None
    assert "--config" in result.err
