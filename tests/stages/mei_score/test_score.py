import json
import sys
from types import SimpleNamespace

import pytest

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.metrics.mei import formula
from mindxtrain_assets.metrics.mei.history import Entry, History, refusals
from mindxtrain_assets.metrics.mei.record import StandardRecord, read_record
from mindxtrain_assets.stages.mei_score.energy import EnergyMeter
from tests.support import Program, save_model, sets

LATENCY = {"p50_ms": 1, "p95_ms": 2, "p99_ms": 3, "ci_low_p95": 1, "ci_high_p95": 3, "sample_n": 9}
WITHOUT_REASONING = {
    "ifeval_strict_prompt": 0.7,
    "mt_bench_2turn": 0.75,
    "mmlu_pro": 0.55,
    "bigcodebench_hard_pass1": 0.25,
}
QUALITY = WITHOUT_REASONING | {"livebench_reasoning": 0.4, "gpqa_diamond": 0.4}


def record(ttg=(100, 90, 60, 40), tpp=(2000, 1800, 1200, 800), **changes):
    tiers = [
        {"context_tokens": size, "ttg_tok_s": decode, "tpp_tok_s": prefill, "bytes_per_sec": 1}
        | dict.fromkeys(("ttft", "tpot", "itl"), LATENCY)
        for size, decode, prefill in zip((32, 512, 8192, 32768), ttg, tpp, strict=False)
    ]
    return {
        "model_id": "a",
        "model_sha256": "12345678",
        "tokenizer_revision": "main",
        "quantization": {"scheme": "bf16", "bpw": 16},
        "hardware": {"cpu_sku": "any"},
        "engine": {"name": "vllm", "commit_sha": "abc"},
        "seed": 0,
        "tier_measurements": tiers,
        "concurrency": [],
        "peak_memory_gb": 5,
        "kv_cache_gb_at_32k": 1,
        "energy_j_per_useful_token": 1.0,
        "quality_raw": QUALITY,
    } | changes


SLOW = record((12, 10, 0, 0), (150, 120, 0, 0), peak_memory_gb=40, energy_j_per_useful_token=None)


@pytest.mark.parametrize(
    ("measured", "expected", "failing"),
    [
        (record(), [0.675287, 0.678246, 0.764662, 0.615689, 0.666667, 0.673613], []),
        (
            record(mab_provisional=False, quality_raw=QUALITY | {"mab": 0.3}),
            [0.564621, 0.678246, 0.764662, 0.615689, 0.666667, 0.627073],
            ["agentic"],
        ),
        (SLOW, [0.675287, 0.281235, 0.344715, 0.268622, 0.5, 0.441135], ["composite", "decode", "memory"]),
        (
            record(quality_raw=WITHOUT_REASONING),
            [0, 0.678246, 0.764662, 0.615689, 0.666667, 0],
            ["composite", "quality"],
        ),
    ],
)
def test_the_worked_examples(measured, expected, failing):
    score = formula.score(StandardRecord(**measured))
    assert [round(getattr(score, name), 6) for name in (*formula.WEIGHTS, "composite")] == expected
    assert all(word in reason for word, reason in zip(failing, refusals(score, None), strict=True))


def test_a_score_names_what_was_not_measured():
    assert formula.basis(StandardRecord(**SLOW)).not_measured == (
        "energy",
        "context tier 8192",
        "context tier 32768",
    )


def test_the_commands_keep_the_1x_formats(tmp_path):
    cli = Program(tmp_path)
    (tmp_path / "a.json").write_text(json.dumps(record()))
    result = cli("mei", "score", tmp_path / "a.json", "--out", tmp_path / "deep" / "score.json")
    assert (result.code, result.out) == (0, "a: MEI=0.674 (standard profile)\nPromotable.\n")
    assert list(read_json(tmp_path / "deep" / "score.json")) == [
        "composite", *formula.WEIGHTS, "quality_bands", "mab_provisional", "anchors_version", "notes"
    ]  # fmt: skip
    path = tmp_path / "mei" / "history.jsonl"
    line = json.loads(path.read_text())
    assert list(line) == ["timestamp", "run_id", "model_id", "model_sha256", "promoted", "score"]

    path.write_text(json.dumps(line | {"promoted": True}) + '\n{"torn')
    assert "not above the champion" in cli("mei", "score", tmp_path / "a.json").out
    cli("mei", "score", tmp_path / "a.json", "--no-history")
    listed = cli("mei", "history", "-n", "0")
    assert [(text[0], text.split(" ", 2)[2]) for text in listed.out.splitlines()] == [
        ("★", "a MEI=0.674 (prov)"),
        ("·", "a MEI=0.674 (prov)"),
    ]
    assert "not entries: 2" in listed.err
    assert cli("mei", "history", "-n", "1", "--promoted-only").out.startswith("★")


def test_a_bad_record_names_its_key(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(record(ttg=(1, 2))))
    result = Program(tmp_path)("mei", "score", tmp_path / "a.json")
    assert (result.code, "tier_measurements" in result.err) == (1, True)


def test_a_local_score_is_measured_and_compared_only_with_its_like(cli, first, first_folder, tmp_path):
    measured = read_record(first_folder / "mei" / "record.json")
    assert [tier.context_tokens for tier in measured.tier_measurements] == [32]
    assert measured.tier_measurements[0].ttg_tok_s > 0 and measured.peak_memory_gb > 0.05
    assert "context tier 4096" in first["mei"]["basis"]["not_measured"]
    assert (
        cli("mei", "score", first_folder / "mei" / "record.json", "--no-history", "--json").json
        == first["mei"]["score"]
    )

    history = History(tmp_path)
    champion = formula.score(StandardRecord(**record()))
    history.append(Entry(run_id="a", model_id="a", model_sha256="x", promoted=True, score=champion))
    assert history.champion("standard").run_id == "a"
    assert history.champion(formula.basis(measured).like) is None


@pytest.mark.slow
def test_the_standard_profile_writes_a_full_1x_record(cli, recipe_file, tmp_path, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.stages.mei_score.build.WARMUP", {"standard": 1})
    save_model(tmp_path, max_position_embeddings=32768, num_hidden_layers=1)
    changes = sets(
        model__name=tmp_path,
        quantize__enabled=False,
        mei__profile="standard",
        mei__requests=1,
        autotune__enabled=False,
        mei__quality_raw="{mmlu_pro: 0.5}",
    )
    result = cli("run", recipe_file, "--name", "standard", "--json", *changes).json
    measured = StandardRecord(**read_json(cli.run_folder("standard") / "mei" / "record.json"))
    assert all(tier.ttg_tok_s > 0 for tier in measured.tier_measurements)
    assert [point.concurrency for point in measured.concurrency] == [1, 4, 16, 64]
    assert measured.kv_cache_gb_at_32k == pytest.approx(32768 * 2 * 2 * 16 * 4 / 1e9, rel=0.01)
    assert "gpqa_diamond" in result["mei"]["basis"]["not_measured"]


def test_the_energy_meter_counts_packages_across_a_wrap(tmp_path):
    assert EnergyMeter("cpu", tmp_path).joules is None
    for zone, name in {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core"}.items():
        (tmp_path / zone).mkdir()
        for file, text in {"name": name, "energy_uj": "9000000", "max_energy_range_uj": "10000000"}.items():
            (tmp_path / zone / file).write_text(f"{text}\n")
    meter = EnergyMeter("cpu", tmp_path)
    for counter in tmp_path.glob("*/energy_uj"):
        counter.write_text("1500000\n")
    meter.lap()
    assert meter.joules == 2.5


@pytest.mark.parametrize("hip", ["7.2", None])
def test_a_gpu_s_energy_is_read_from_the_card_at_its_pci_address(monkeypatch, hip):
    """Stand-ins for amdsmi and NVML, with the names and units of their sources."""
    import torch

    cards = {"0000:c5:00.0": iter([1000, 3000])}
    smi = SimpleNamespace(
        amdsmi_init=int,
        amdsmi_get_processor_handle_from_bdf=cards.get,
        amdsmi_get_energy_count=lambda card: {"energy_accumulator": next(card) * 64, "counter_resolution": 15.625},
    )
    nvml = SimpleNamespace(
        nvmlInit=int, nvmlDeviceGetHandleByPciBusId=cards.get, nvmlDeviceGetTotalEnergyConsumption=next
    )
    monkeypatch.setitem(sys.modules, *(("amdsmi", smi) if hip else ("pynvml", nvml)))
    monkeypatch.setattr(torch.version, "hip", hip)
    card = SimpleNamespace(pci_domain_id=0, pci_bus_id=0xC5, pci_device_id=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    (meter := EnergyMeter("cuda:3")).lap()
    assert meter.joules == 2
