"""A fleet whose dreams a tiny random model can learn in seconds: each prompt ends in the topic to answer with."""

import json
import random
import shutil

import yaml

from tests.support import Program, chat, write_rows

TOPICS = ("index", "cache", "route", "report")
QUIRK = '<script>alert("it\'s")</script> | DROP TABLE x; --'


def write_day(root, day, shuffled=False):
    """Two cycles of 32 prompts."""
    for hour in (2, 10):
        for agent in ("ann", "bob"):
            rows = []
            for number in range(16):
                topic, serial = TOPICS[number % 4], f"{agent}{day}{hour:02}{number:02}"
                answered = random.Random(serial).choice(TOPICS) if shuffled else topic
                rows.append(chat(f"note {serial}: {topic}", json.dumps({"topic": f"{answered} {answered}"})))
            write_rows(root / "ltm" / agent / f"202601{day:02}_{hour:02}0000_training.jsonl", rows)
    return root


def write_recipe(path, model_dir):
    recipe = {
        "meta": {"project": "tests", "run_name": "fleet"},
        "hardware": {"gpus": 0},
        "autotune": {"enabled": False},
        "model": {"name": str(model_dir)},
        "data": {"source": "synthetic", "seq_len": 256, "holdout": {"share": 0.2}},
        "train": {
            "backend": "trl_cpu",
            "optimizer": {"lr": 0.005},
            "schedule": {"epochs": 12, "type": "constant"},
            "batch": {"per_device": 8, "grad_accum": 1},
            "cpu_throttle": {"percent": 1, "omp_proc_bind": False},
            "gradient_checkpointing": False,
        },
        "quantize": {"enabled": False},
        # A random model has no general knowledge to keep.
        "eval": {"holdout": {"max_prompts": 16}, "regression": {"general_text_pct": -500, "holdout_tasks_pct": -50}},
        "mei": {"context_tiers": [32], "requests": 2, "new_tokens": 4},
        "watch": {"interval_seconds": 1, "quiet_seconds": 0, "min_new_rows": 40, "retry_seconds": 0},
    }
    path.write_text(yaml.safe_dump(recipe))
    return path


class Fleet(Program):
    """A home that lies beside its recipe and its dreams."""

    @property
    def dreams(self):
        return self.home.parent / "dreams"

    @property
    def recipe(self):
        return self.home.parent / "recipe.yaml"

    def make(self, name, *more, data=None):
        return self("run", self.recipe, "--data", data or self.dreams, "--name", name, "--json", *more)

    def lines(self, *arguments):
        result = self(*arguments, "--json")
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.split("\n") if line]

    def states(self):
        return {each["name"]: each["state"] for each in self("status", "--json").json["generations"]}

    def first_trained_by(self, name):
        return [r for r in self.lines("audit", "rows", name) if r["split"] == "train" and "inherited_from" not in r]

    def copy_to(self, folder):
        shutil.copytree(self.home.parent, folder)
        return Fleet(folder / self.home.name)


def build_fleet(folder, model_dir):
    """`shuffled` is refused; `one` is promoted; `two` continues from it, and is promoted."""
    fleet = Fleet(folder / "home")
    write_recipe(fleet.recipe, model_dir)
    assert fleet.make("shuffled", data=write_day(folder / "shuffled", 1, shuffled=True)).json["manifest"]
    write_rows(fleet.dreams / "ltm" / "ann" / "20260101_015959_training.jsonl", [chat(QUIRK, "a secret answer")])
    for day, name in enumerate(("one", "two"), 1):
        write_day(fleet.dreams, day)
        assert fleet.make(name).json["manifest"]
        assert fleet("promote", name, "--json").json["promoted"]
    return fleet
