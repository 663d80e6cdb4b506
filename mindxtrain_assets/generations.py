"""Runs generations and reads them from Python. docs/python.md describes it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mindxtrain_assets.cli.generations import make, resolve
from mindxtrain_assets.cli.opening import opened
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.home import home as default_home
from mindxtrain_assets.core.home import using_home
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation, generations_in
from mindxtrain_assets.recipe.load import DEFAULT_RECIPE, override_texts
from mindxtrain_assets.registry.audit.rows import rows_of
from mindxtrain_assets.stages.gate.verdicts import last_verdict

PathLike = str | os.PathLike[str]


@contextmanager
def _in_home(home: PathLike | None) -> Iterator[Path]:
    """Opens it as a command does: private, and held against all tombstones."""
    folder = Path(home).expanduser().absolute() if home else default_home()
    with using_home(folder), opened(folder, "python"):
        yield folder


@dataclass(frozen=True)
class Generation:
    """One generation of a home. Whatever it gives is first checked against the digests that were recorded."""

    name: str
    home: Path

    @contextmanager
    def _folder(self) -> Iterator[RunFolder]:
        with _in_home(self.home) as home:
            yield find_generation(home, self.name)

    @property
    def path(self) -> Path:
        """Its run folder."""
        return RunFolder(self.home, self.name).path

    def summary(self, asset: str) -> dict[str, Any]:
        """The figures that an asset recorded, such as those of `checkpoint`, `mei_score` or a stage of your own."""
        with self._folder() as folder:
            if not folder.is_sealed:
                return folder.require(asset).summary
            lineage = folder.verified().lineage
            assert lineage
            if asset not in lineage.assets:
                raise InputError(f"{self.name} has no asset {asset}. Choose from {', '.join(lineage.assets)}.")
            return lineage.assets[asset].summary

    def scores(self) -> dict[str, dict[str, float]]:
        """Each metric for `base`, `new` and the baselines."""
        return dict(self.summary("eval_report")["scores"])

    def verdict(self) -> dict[str, Any] | None:
        """The gate's last verdict with its reasons, or None if it has not judged."""
        with self._folder() as folder:
            verdict = last_verdict(folder)
        return verdict.to_dict() if verdict else None

    def rows(self) -> list[dict[str, Any]]:
        """Its trained, inherited and held-out rows, as `audit rows --json` gives them."""
        with self._folder() as folder:
            return list(rows_of(folder))

    def verify(self) -> dict[str, Any]:
        """Hashes every file again, checks the signature, and returns the manifest."""
        with self._folder() as folder:
            return folder.verified().model_dump(mode="json")

    def load_model(self) -> tuple[Any, Any]:
        """A Transformers model on the CPU, with any adapter merged, and its tokenizer with the chat template."""
        from mindxtrain_assets.model.encoding.chat import ChatEncoder
        from mindxtrain_assets.model.engine.loading import load_trained
        from mindxtrain_assets.release.candidate import at
        from mindxtrain_assets.release.merging import on_the_cpu

        with self._folder() as folder:
            checked = at(folder.home, folder.of("checkpoint"))
            base, trusted = checked.base, checked.recipe.model.trust_remote_code
        encoder = ChatEncoder(base, trusted, checked.checkpoint)
        model = load_trained(base, checked.checkpoint, on_the_cpu(base), trusted)
        model.config.use_cache = True
        model.generation_config.update(eos_token_id=encoder.stop_tokens, pad_token_id=encoder.end_token)
        return model, encoder.tokenizer


def run(
    recipe: PathLike = DEFAULT_RECIPE,
    *,
    data: PathLike | None = None,
    name: str | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    until: str = "release",
    home: PathLike | None = None,
    cluster: PathLike | None = None,
) -> Generation:
    """Makes a generation, as `mindxtrain run` does with the options of the same names. `overrides` is `--set`."""
    with _in_home(home) as folder:
        resolved = resolve(
            os.fspath(recipe), override_texts(overrides), None if data is None else os.fspath(data), name
        )
        make(resolved, until, cluster=Path(cluster) if cluster else None)
    return Generation(resolved.meta.run_name, folder)


def open_generation(name: str | None = None, *, home: PathLike | None = None) -> Generation:
    """The named generation, or else the champion."""
    with _in_home(home) as folder:
        found = Registry(folder).read().champion() if name is None else find_generation(folder, name)
    if found is None:
        raise InputError(f"No generation in {folder} is promoted. Name one of those that list_generations() gives.")
    return Generation(found.name, folder)


def list_generations(*, home: PathLike | None = None) -> list[Generation]:
    """Oldest first, finished or not."""
    with _in_home(home) as folder:
        return [Generation(each.name, folder) for each in generations_in(folder)]
