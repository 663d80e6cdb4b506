import pytest

from mindxtrain_assets.core.files import read_json, read_jsonl
from tests import vllm_stand_in
from tests.support import save_model, write_task


@pytest.mark.slow
def test_tasks_and_the_standard_profile_run_through_a_server(school, tmp_path, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_VLLM", str(vllm_stand_in.install(tmp_path)))
    changes = write_task(tmp_path / "tasks", [f"what is {number} less {number - 1}" for number in range(12)])
    changes |= {
        "model__name": save_model(tmp_path / "model", max_position_embeddings=32768),
        "eval__harness__fewshot": 0,
    }
    expected = school.run("in-process", "chat", until="eval_report", **changes).json["eval"]
    changes |= {"mei__profile": "standard", "mei__requests": 1, "mei__new_tokens": 8}
    found = school.run("served", "chat", until="mei_score", eval__engine="vllm", **changes).json["eval"]
    assert (expected["tasks_ran_on"], found["tasks_ran_on"]) == ("transformers", "vllm")
    assert found["scores"] == expected["scores"] and "sums/acc" in found["scores"]["new"]
    record = read_json(school.run_folder("served") / "mei" / "record.json")
    assert (record["engine"]["name"], record["engine"]["commit_sha"]) == ("vllm", "v0.0-stand-in")
    assert [point["concurrency"] for point in record["concurrency"]] == [1, 4, 16, 64] and record[
        "peak_memory_gb"
    ] > 0.1
    assert record["kv_cache_gb_at_32k"] == pytest.approx(32768 * 2 * 2 * 2 * 16 * 4 / 1e9)
    assert "--no-enable-prefix-caching" in list(read_jsonl(tmp_path / "calls.jsonl"))[-1]


def test_a_missing_vllm_is_named_before_training(school, monkeypatch):
    monkeypatch.setenv("MINDXTRAIN_VLLM", "no-such-program")
    result = school.run("no-vllm", "chat", until="mei_score", eval__engine="vllm", mei__profile="standard")
    assert (result.code, "vllm is not on PATH" in result.err) == (1, True)
    assert not (school.run_folder("no-vllm") / "checkpoint").exists()
