import json

import pytest
from blake3 import blake3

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


def write_1x_run(root):
    """As 1.x lays it out: the recipe beside `out`, and the checkpoint hashed as one folder."""
    run = root / "out/runs/v1_fixture"
    (run / "checkpoint" / "a").mkdir(parents=True)
    (run / "eval").mkdir()
    for name, text in {"B.bin": "", "a/b.txt": "two\n", "a.txt": "one\n"}.items():
        (run / "checkpoint" / name).write_text(text)
    (run / "shard-00000.tar").write_text("one\n")
    (run / "eval" / "lm_eval.json").write_text('{"results": {}}')
    (root / "run.yaml").write_text("meta: {project: p, run_name: v1_fixture}\nmodel: {name: a/b}\n")
    shards = {"shards": [{"path": "shard-00000.tar", "blake3": blake3(b"one\n").hexdigest()}]}
    (run / "dataset_manifest.json").write_text(json.dumps(shards))
    files = {"config_yaml": root / "run.yaml", "dataset": run / "dataset_manifest.json"}
    files["eval_json"] = run / "eval" / "lm_eval.json"
    digests = {key: blake3(path.read_bytes()).hexdigest() for key, path in files.items()}
    digests["checkpoint"] = "9b56a81d1829e7080ee276cf89683bcc3b4e94a64f84272c699c2f332e8d6fdc"  # 1.x's test vector.
    manifest = {"schema_version": "1", "run_id": "v1_fixture", "created_at": "2026-06-11T09:30:00.123456Z"}
    (run / "manifest.json").write_text(json.dumps(manifest | {"base_model": "a/b", "blake3": digests}, indent=2))
    return root


@pytest.fixture
def v1(tmp_path):
    return write_1x_run(tmp_path / "v1")


def test_a_run_that_1x_itself_wrote_verifies(cli):
    result = cli("receipt", shared("cases/v1_run") / "out/runs/v1_fixture/manifest.json")
    assert (result.code, "unsigned" in result.err, '"config_yaml": true' in result.out) == (0, True, True)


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
