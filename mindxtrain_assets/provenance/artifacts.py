"""The built-in artifacts, and where each lies in a run folder. Their names and paths are part of the stored format."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import digest_listing

MANIFEST = "manifest.json"
RECORDS = "lineage"
LEARNED = "learned.json"
LOGS = "logs"


@dataclass(frozen=True)
class Artifact:
    """A handle on what one stage writes. Stages name each other only through these."""

    name: str
    """Its asset key, and the name of its record."""
    path: str
    """The file or folder, directly in the run folder, that its digest covers."""
    side_files: tuple[str, ...] = ()
    """Other files that the stage writes there. The record lists them too."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise InputError(f"{self.name!r} cannot name an artifact. Use lower-case letters, digits and '_'.")
        for path in self.paths:
            if not re.fullmatch(r"\w[\w.-]*", path):
                raise InputError(f"{self.name}: {path!r} is not a plain name. Give one such as {self.name}.json.")

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, *self.side_files)

    def under(self, run: Path) -> Path:
        return run / self.path


RECIPE = Artifact("recipe", "config.snapshot.yaml")
BASE_MODEL = Artifact("base_model", "base_model.json")
TOMBSTONES = Artifact("tombstones", "tombstones.json")
PARENT = Artifact("parent", "parent.json")
DREAM_SNAPSHOT = Artifact("dream_snapshot", "snapshot")
CURATION = Artifact("curation", "curation.json")
CORPUS_TABLES = Artifact("corpus_tables", "tables")
DREAM_CORPUS = Artifact("dream_corpus", "corpus")
PACKED_SHARDS = Artifact("packed_shards", "shards", ("dataset_manifest.json",))
AUTOTUNE_PLAN = Artifact("autotune_plan", "autotune_plan.json")
CHECKPOINT = Artifact("checkpoint", "checkpoint", (LEARNED,))
QUANTIZED_MODEL = Artifact("quantized_model", "quantized")
EVAL_REPORT = Artifact("eval_report", "eval")
MEI_SCORE = Artifact("mei_score", "mei")

RECORDED = {
    artifact.name: artifact
    for artifact in (
        RECIPE, BASE_MODEL, TOMBSTONES, PARENT, DREAM_SNAPSHOT, CURATION, CORPUS_TABLES, DREAM_CORPUS, PACKED_SHARDS,
        AUTOTUNE_PLAN, CHECKPOINT, QUANTIZED_MODEL, EVAL_REPORT, MEI_SCORE,
    )
}  # fmt: skip

# These three leave no record. The last two lie outside the run folder, because the champion changes.
RECEIPT = Artifact("manifest", MANIFEST)
VERDICT = Artifact("gate", "gates")
PROMOTION = Artifact("release", "ledger.jsonl")


def digest_of_path(path: str, files: Mapping[str, str]) -> str:
    """The digest of one file or folder, from the digests of the run folder's files."""
    if path in files:
        return files[path]
    prefix = f"{path}/"
    return digest_listing({name[len(prefix) :]: files[name] for name in files if name.startswith(prefix)})
