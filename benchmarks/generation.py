"""A generation that was run up to its plan, as the source of the rows, model and settings of every trial."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.data.rows import Row, read_side
from mindxtrain_assets.model.encoding.shards import INDEX, read_shards
from mindxtrain_assets.model.encoding.steps import plan_steps
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.plan import Execution, read_execution
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.recipe.schema import Recipe


@dataclass(frozen=True)
class Generation:
    path: Path
    seed: int = 0
    changes: dict[str, Any] = field(default_factory=dict)
    """To its recipe."""

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.path / "config.snapshot.yaml", {"meta.seed": self.seed} | self.changes)

    @property
    def execution(self) -> Execution:
        return read_execution(self.path / "autotune_plan.json")

    @property
    def model_dir(self) -> Path:
        """Not through the Hub resource, which would add Dagster to the memory that is measured."""
        from huggingface_hub import hf_hub_download

        pin = read_pin(self.path / "base_model.json")
        if pin.revision is None:
            return Path(pin.name)
        return Path(hf_hub_download(pin.name, "config.json", revision=pin.revision)).parent

    def trained_rows(self) -> list[Row]:
        trained = set(read_json(self.path / "shards" / INDEX)["row_ids"])
        return [row for row in read_side(self.path / "corpus", "train") if row["row_id"] in trained]

    def steps(self) -> list[list[Sequence]]:
        return plan_steps(read_shards(self.path / "shards"), self.recipe.train.batch.rows_per_step, 1, self.seed)
