import shutil
from pathlib import Path

import mindxtrain_assets
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.version import build_version, code_identity
from mindxtrain_assets.pipeline.remote import carry_out


def test_a_copy_has_the_same_version_until_its_code_changes(tmp_path):
    copy = shutil.copytree(
        Path(mindxtrain_assets.__file__).parent, tmp_path / "copy", ignore=lambda *_: ["__pycache__"]
    )
    (copy / "recipes" / "mine.yaml").write_text("meta: {}")
    seen = [code_identity(copy)]
    assert build_version() == f"{mindxtrain_assets.__version__}+{seen[0]}"
    for name in ("resources/store.py", "dbt_corpus/models/marts/corpus_rows.sql", "model/engine/native/matmul.h"):
        (copy / name).write_text((copy / name).read_text() + "\n")
        seen.append(code_identity(copy))
    assert len(set(seen)) == 4


def test_a_receipt_names_the_build_outside_every_cache_key(first_folder):
    lineage = read_json(first_folder / "manifest.json")["lineage"]
    assert lineage["packages"]["mindxtrain"] == build_version()
    for record in lineage["assets"].values():
        assert record["libraries"]["mindxtrain"] == build_version() and build_version() not in str(record["cause"])


def test_a_pod_of_other_code_refuses_its_job(tmp_path):
    write_json(tmp_path / "job.json", {"version": (other := f"{mindxtrain_assets.__version__}+000000000000")})
    assert carry_out(tmp_path / "job.json", (sent := []).append) == 3
    assert other in sent[0]["error"] and build_version() in sent[0]["error"]
