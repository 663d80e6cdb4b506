"""Calls the real stages on tiny models, with their inputs written by hand and no graph around them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from mindxtrain_assets.core.files import write_atomic, write_json
from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.for_method import sequences_for
from mindxtrain_assets.model.encoding.forest import Forest, to_entry
from mindxtrain_assets.model.encoding.shards import INDEX, write_shards
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.architectures import traits_of
from mindxtrain_assets.model.engine.choices import open_choices, to_plan
from mindxtrain_assets.model.engine.loading import load_config
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.pipeline.job import Job, job_for
from mindxtrain_assets.pipeline.stage import Stage
from mindxtrain_assets.provenance.ancestry import Parent
from mindxtrain_assets.provenance.artifacts import AUTOTUNE_PLAN, BASE_MODEL, PACKED_SHARDS, PARENT
from mindxtrain_assets.provenance.base_model import BaseModelPin
from mindxtrain_assets.provenance.record import CacheKey
from mindxtrain_assets.recipe.methods import Takes
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.selftest import tiny

SEQ_LEN = 256


@dataclass(frozen=True)
class Workbench:
    device: str
    folder: Path

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.folder))

    def model_dir(self, model_type: str = "qwen3") -> Path:
        folder = self.folder / model_type
        return folder if folder.exists() else tiny.save_model(folder, model_type)

    def sequences(self, taken: Takes = "answers") -> list[Sequence]:
        encoder, rows = ChatEncoder(self.model_dir()), enumerate(tiny.rows_for(taken))
        return [each for number, row in rows for each in sequences_for(taken, f"{number:032}", row, encoder, SEQ_LEN)]

    def recipe(self, method: dict[str, Any], model_type: str = "qwen3", **train: Any) -> Recipe:
        hardware = {"gpus": 0} if self.on_cpu else {"gpus": 1, "gpu_index": int(self.device.partition(":")[2])}
        usual = {
            "method": method,
            "optimizer": {"lr": 0.005},
            "schedule": {"type": "constant", "epochs": 3},
            "batch": {"per_device": 8, "grad_accum": 1},
        }
        return Recipe.model_validate(
            {
                "meta": {"project": "selftest", "run_name": "selftest"},
                "hardware": hardware,
                "model": {"name": str(self.model_dir(model_type))},
                "data": {"source": "synthetic", "seq_len": SEQ_LEN},
                "train": usual | train,
            }
        )

    def execution(self, recipe: Recipe, **changes: Any) -> Execution:
        """What a run of the recipe would use without a probe. Models this small gain nothing from a second thread."""
        start = open_choices(recipe, this_machine(), traits_of(load_config(Path(recipe.model.name)))).start
        return start.model_copy(update={"threads": 1} | changes)

    def job(self, stage: Stage, recipe: Recipe, external: Any = None, **execution: Any) -> Job[Any]:
        run, base = self.new_folder(), Path(recipe.model.name)
        _write_shards(PACKED_SHARDS.under(run), self.sequences(recipe.train.method.takes))
        pin = BaseModelPin(name=str(base), revision=None, model_type=base.name, context_tokens=None, files={})
        plan = to_plan(self.execution(recipe, **execution), this_machine(), ())
        for artifact, content in ((BASE_MODEL, pin), (PARENT, Parent()), (AUTOTUNE_PLAN, plan)):
            write_atomic(artifact.under(run), content.model_dump_json())
        key = CacheKey(asset=stage.name, stage_version=stage.version, settings={}, inputs={}, external_digests={})
        given = {"external": external, "base_folder": base}
        return job_for(stage, key, recipe, run, run / "work", run / "cache", lambda _: None, **given)


def _write_shards(folder: Path, sequences: Iterable[Sequence]) -> None:
    folder.mkdir()
    write_shards(forest := Forest(map(to_entry, sequences)), forest.cut(8192), folder, 1)
    write_json(folder / INDEX, {"prompt_ids": []})
