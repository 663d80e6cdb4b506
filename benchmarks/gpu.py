"""Our training against stock TRL's on one GPU: a model of Qwen3-1.7B's size with random weights, on real dreams.

It needs no network, Dagster or dbt. `benchmarks.gpu_kit` prepares its generation and tokenizer.
"""

import argparse
import shutil
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks import report
from benchmarks.trials import ROWS_PER_STEP, Trials
from mindxtrain_assets.core.files import read_json, write_json
from mindxtrain_assets.core.machine import library_versions, this_machine

QWEN3_1_7B = {
    "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28,
    "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True,
}  # fmt: skip
REHEARSAL = QWEN3_1_7B | {"vocab_size": 49152, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
SETTINGS = ("batch4", f"batch{ROWS_PER_STEP}", "packing")


def on_a_random_model(given: Path, work: Path, sizes: dict[str, int]) -> Path:
    """A copy of the generation, with that model as its base."""
    if not (generation := work / "generation").exists():
        torch.manual_seed(0)
        with torch.device("cuda" if this_machine().gpus else "cpu"):
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model("qwen3", **sizes), dtype=torch.bfloat16)
        model.save_pretrained(work / "model")
        AutoTokenizer.from_pretrained(given / "tokenizer").save_pretrained(work / "model")
        pin = shutil.copytree(given / "generation", generation) / "base_model.json"
        write_json(pin, read_json(pin) | {"name": str(work / "model"), "revision": None, "model_type": "qwen3"})
    return generation


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("given", type=Path, help="the kit's folder of that name")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--rehearse", action="store_true", help="with a tiny model, which a CPU can train")
    parser.add_argument("--work", type=Path, default=Path("out/gpu"), help="delete it to measure afresh")
    options = parser.parse_args()
    if not (this_machine().gpus or options.rehearse):
        parser.error("PyTorch sees no GPU. To try the benchmark itself on a CPU, pass --rehearse.")
    trials, dtype = Trials(options.work.absolute()), "bfloat16" if this_machine().gpus else "float32"
    generation = on_a_random_model(options.given, trials.work, REHEARSAL if options.rehearse else QWEN3_1_7B)
    plan = trials.trial("probe", generation)["execution"]
    trainers = {"mindxtrain": [trials.trial("ours", generation, seed) for seed in range(options.runs)]}
    for setting in SETTINGS:
        trainers[f"TRL, {setting}"] = [trials.trial("trl", generation, setting=setting, dtype=dtype, rows=None)]
    fastest = min(SETTINGS, key=lambda setting: trainers[f"TRL, {setting}"][0]["seconds"])
    for seed in range(1, options.runs):
        trainers[f"TRL, {fastest}"].append(
            trials.trial("trl", generation, seed, setting=fastest, dtype=dtype, rows=None)
        )
    print(f"{this_machine()}\n{library_versions()}\nPlan: {plan}\n\n{report.comparison(trainers)}")


if __name__ == "__main__":
    main()
