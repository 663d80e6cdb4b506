"""The weights that are to be served or published, and what vouches for them."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from mindxtrain_assets.core.errors import GateError, InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_directory, digest_file
from mindxtrain_assets.core.models import read_model
from mindxtrain_assets.core.packs import is_stored
from mindxtrain_assets.core.text import some
from mindxtrain_assets.model.merged import is_adapter
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, damage, find_generation
from mindxtrain_assets.provenance.ancestry import Learned
from mindxtrain_assets.provenance.artifacts import BASE_MODEL, LEARNED, MANIFEST, RECIPE
from mindxtrain_assets.provenance.base_model import read_pin
from mindxtrain_assets.provenance.receipt.authorship import is_a_generation, is_as_made
from mindxtrain_assets.provenance.receipt.manifest import Manifest
from mindxtrain_assets.provenance.receipt.verify import verify
from mindxtrain_assets.provenance.record import read_record
from mindxtrain_assets.provenance.signing.tombstones import weight_digests
from mindxtrain_assets.recipe.load import load_recipe, parse_overrides, revise
from mindxtrain_assets.recipe.schema import Model, Recipe

Voucher = Literal["signed receipt", "unsigned receipt", "lineage record", "nothing"]
_PIN, _SNAPSHOT = BASE_MODEL.path, RECIPE.path


@dataclass(frozen=True)
class ReleaseCandidate:
    """Weights that were verified and found clean. Make one with `at` or `base_of`."""

    home: Path
    folder: Path
    """The run's."""
    weights: Path
    recipe: Recipe
    manifest: Manifest | None
    vouched_by: Voucher
    is_base: bool = False
    named: Model | None = None
    """The model that the caller named, which may be where a local base has moved to."""
    scratch: Path | None = None
    """Takes what serving writes, where the home may only be read."""

    @property
    def generation(self) -> str | None:
        return None if self.is_base else self.folder.name

    @property
    def name(self) -> str:
        return self.generation or "base"

    @property
    def is_quantized(self) -> bool:
        return self.weights.name == "quantized"

    @property
    def checkpoint(self) -> Path:
        """Never quantized, where the run still has that."""
        whole = self.folder / "checkpoint"
        return whole if self.is_quantized and whole.is_dir() else self.weights

    @property
    def outputs(self) -> Path:
        """Holds `serve/` and `ollama_push/`, which would be added files in a download."""
        if self.scratch:
            return self.scratch
        if self.is_base:
            return self.home / "base"
        return self.folder if self.folder.parent.name == "runs" else self.home / "outside" / self.digest[:16]

    @cached_property
    def digest(self) -> str:
        is_stated = self.manifest and self.weights == self.folder / "checkpoint"
        return self.manifest.blake3.checkpoint if self.manifest and is_stated else digest_directory(self.weights)

    @cached_property
    def base(self) -> Path:
        hub, model = Hub(), self.recipe.model
        pin = self.manifest.lineage.base_model if self.manifest and self.manifest.lineage else None
        if pin := pin or (read_pin(self.folder / _PIN) if (self.folder / _PIN).is_file() else None):
            return hub.locate(self.named if self.named and pin.revision is None else model, pin)
        return hub.folder_for_adapter(model, self.checkpoint) if is_adapter(self.checkpoint) else self.checkpoint

    @cached_property
    def weight_files(self) -> list[str]:
        """Their digests, with those of the base model where the run has pinned it."""
        pinned = read_pin(self.folder / _PIN).files if (self.folder / _PIN).is_file() else {}
        return sorted(
            {*map(digest_file, filter(Path.is_file, self.weights.rglob("*.safetensors"))), *weight_digests(pinned)}
        )

    @property
    def facts(self) -> dict[str, str | None]:
        """For the ledger."""
        manifest = digest_file(self.folder / MANIFEST) if self.manifest else None
        return {"manifest": manifest, "weights": self.digest, "vouched_by": self.vouched_by}


def base_of(run: RunFolder, recipe: Recipe) -> ReleaseCandidate:
    """The model that the generation started from, by the digests in its receipt or, until it has one, its record."""
    manifest = run.verified() if run.is_sealed else None
    run.require("base_model")
    trained = ReleaseCandidate(
        run.home, run.path, run.of("checkpoint"), recipe, manifest, "signed receipt" if manifest else "lineage record"
    )
    return replace(trained, weights=trained.base, is_base=True)


def refuse_tainted(candidate: ReleaseCandidate) -> None:
    """By the rows that it says it learned, and by its weights' digests, which a copy under any name keeps."""
    if not (registry := Registry(candidate.home).read()).tombstones:
        return
    rows = registry.kept.taint_of(candidate.weight_files)
    if not candidate.is_base and is_stored(candidate.folder / LEARNED):
        rows += read_model(Learned, candidate.folder / LEARNED, "list of learned rows").row_ids & registry.tombstones
    if rows:
        raise GateError(
            f"{candidate.name} learned the forgotten row {some(sorted(set(rows)))}, and can never be served or "
            "published. Make a new generation; it will start from the last clean champion."
        )


def at(home: Path, weights: Path, recipe: Recipe | None = None, config: Path | None = None) -> ReleaseCandidate:
    """`recipe` says how to serve and publish. What was trained is read from the run, where it has its own."""
    weights = Path(os.path.realpath(weights))
    folder, manifest = weights.parent, None
    if not weights.is_dir():
        raise InputError(f"There is no checkpoint at {weights}. Run `mindxtrain run` first, or pass --checkpoint.")
    record = read_record(folder, "quantized_model" if weights.name == "quantized" else "checkpoint")
    is_of_the_run = weights.name in ("checkpoint", "quantized")
    vouched_by: Voucher = "nothing"
    problems: list[str] = []
    if is_of_the_run and (folder / MANIFEST).exists():
        manifest, findings = verify(folder / MANIFEST, config)
        problems, vouched_by = findings.problems(), "signed receipt" if findings.signer else "unsigned receipt"
        vouched_by = "nothing" if weights.name == "quantized" and not manifest.lineage else vouched_by
    elif is_of_the_run and record:
        problems, vouched_by = damage(folder, record), "lineage record"
        problems += [] if is_as_made(record) else [f"the record of {record.cache_key.asset} was edited"]
    elif is_of_the_run and folder.parent.name == "runs" and is_a_generation(folder):
        problems = [f"nothing records its {weights.name}, though it is a generation of its home"]
    elif (weights / MANIFEST).exists():  # A published model.
        folder, (manifest, findings) = weights, verify(weights / MANIFEST)
        problems, vouched_by = findings.problems(), "signed receipt" if findings.signer else "unsigned receipt"
    if problems:
        raise MismatchError(f"{folder.name} does not verify: {some(problems)}. Restore its files.")
    if not any(path.suffix in (".safetensors", ".bin") for path in weights.iterdir()):
        raise InputError(f"{weights} holds no weights. If gc has freed them, make a new generation.")
    named = recipe.model if recipe else None
    if is_of_the_run and (folder / _SNAPSHOT).is_file():
        own = load_recipe(folder / _SNAPSHOT)
        recipe = own.model_copy(update={"serve": recipe.serve, "publish": recipe.publish}) if recipe else own
    if recipe is None:
        raise InputError(f"{folder} has no {_SNAPSHOT}. Give its recipe as CONFIG.")
    refuse_tainted(candidate := ReleaseCandidate(home, folder, weights, recipe, manifest, vouched_by, named=named))
    return candidate


def champion_of(home: Path) -> RunFolder:
    if (champion := Registry(home).read().champion()) is None:
        raise InputError("No generation is promoted. Promote one, or name one with --generation.")
    return champion


def locate(
    home: Path, config: str | None, generation: str | None, overrides: list[str] | None = None
) -> tuple[Path, Recipe]:
    """A run's folder and a recipe: the named generation's, else CONFIG's run, else the champion's."""
    changes = parse_overrides(overrides or [])
    if config:
        recipe = load_recipe(config, changes)
        return RunFolder(home, generation or recipe.meta.run_name).path, recipe
    run = find_generation(home, generation) if generation else champion_of(home)
    return run.path, revise(run.recipe(), changes)
