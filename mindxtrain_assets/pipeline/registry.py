"""What the ledger's entries add up to: each project's line of champions, the tombstones, and what is served."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Self

from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.files import read_json
from mindxtrain_assets.core.text import some
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.ancestry import Tombstones
from mindxtrain_assets.provenance.artifacts import MANIFEST
from mindxtrain_assets.provenance.signing.ledger import Entry, Ledger
from mindxtrain_assets.provenance.signing.tombstones import Kept, kept_for
from mindxtrain_assets.recipe.schema import Recipe

UNKNOWN_PROJECT = "unknown"


@dataclass
class Registry:
    home: Path
    entries: list[Entry] = field(default_factory=list)
    line: list[Entry] = field(default_factory=list)
    """The promotions of all projects that were not rolled back, oldest first."""
    tombstones: set[str] = field(default_factory=set)
    purged: set[str] = field(default_factory=set)
    served: dict[str, Entry] = field(default_factory=dict)
    """By place, newest last. A server may have ended by itself since."""
    kept: Kept = field(default_factory=Kept)
    """The tombstones beside the key. They count even where the ledger, being an older copy, lacks them."""

    def read(self, until: int | None = None) -> Self:
        """Stops before the entry `until`. Raises GateError on a damaged ledger, and then holds what came before."""
        self.kept = kept_for(self.home)
        self.tombstones, self.purged = set(self.kept.row_ids), set(self.kept.purged)
        for entry in takewhile(lambda entry: entry.number != until, Ledger(self.home).entries()):
            self.entries.append(entry)
            if entry.kind == "promotion":
                self.line = [*(held for held in self.line if held.generation != entry.generation), entry]
            elif entry.kind == "rollback" and "undone" in entry.details:
                self.line = [held for held in self.line if held.generation not in entry.details["undone"]]
            elif entry.kind == "rollback":  # Of a release that had one line for the whole home.
                while self.line and self.line[-1].generation != entry.generation:
                    self.line.pop()
            elif entry.kind in ("serve", "stop"):
                self.served.pop(place := entry.details["place"], None)
                self.served |= {place: entry} if entry.kind == "serve" else {}
            elif entry.row_id:
                self.tombstones.add(entry.row_id)
                if entry.kind == "purge":
                    self.purged.add(entry.row_id)
        return self

    def as_artifact(self) -> Tombstones:
        return Tombstones(row_ids=tuple(sorted(self.tombstones)), purged=tuple(sorted(self.purged)))

    def taint(self, run: RunFolder) -> list[str]:
        """The tombstoned rows that its weights saw: themselves, through an ancestor, or in a model taken in."""
        if not self.tombstones:
            return []
        return sorted(run.learned().row_ids & self.tombstones) or self.kept.taint_of(run.weights_taken_in())

    def served_tainted(self) -> list[Entry]:
        def is_tainted(entry: Entry) -> bool:
            run = Path(entry.details["weights_path"]).parent
            is_ours = entry.generation and run.parent.name == "runs" and (self.home / "runs" / run.name).is_dir()
            by_digest = self.kept.taint_of(entry.details.get("weight_files", ()))
            try:
                return bool(by_digest or (is_ours and self.taint(RunFolder(self.home, run.name))))
            except MismatchError:  # Its list of rows is damaged, so it is not known to be clean.
                return True

        return list(filter(is_tainted, self.served.values()))

    def promoted(self, entry: Entry) -> RunFolder | None:
        """None once the folder is gone, or holds another generation of the same name."""
        run = RunFolder(self.home, str(entry.generation))
        return run if run.is_sealed and run.manifest_digest == entry.details["manifest"] else None

    def project_of(self, promotion: Entry) -> str | None:
        """Earlier releases left it to the manifest, so it is unknown once that is gone."""
        if "project" in promotion.details:
            return str(promotion.details["project"])
        run = self.promoted(promotion)
        return str(read_json(run.path / MANIFEST)["owner"]) if run else None

    def projects(self) -> list[str]:
        """Those with a promotion that stands, the one that promoted last first."""
        known = list(dict.fromkeys(filter(None, map(self.project_of, reversed(self.line)))))
        return known or ([UNKNOWN_PROJECT] if self.line else [])

    def line_of(self, project: str) -> list[Entry]:
        """A promotion whose project is unknown counts for every project, so that none overlooks it."""
        return [entry for entry in self.line if self.project_of(entry) in (project, None)]

    def champion(self, project: str | None = None) -> RunFolder | None:
        """The project's last promoted generation that is clean. None is the base model.

        Without a project it is that of the home's only one, and an InputError where there are several.
        """
        line = self.line_of(project or self.only_project("Name a generation."))
        for entry in reversed(line):
            if (run := self.promoted(entry)) is None:
                raise MismatchError(
                    f"The champion {entry.generation} is gone, or its manifest is not the one that was promoted. "
                    "Restore its folder, or run `mindxtrain rollback`."
                )
            if not self.taint(run) and (entry is line[-1] or run.has_weights):
                return run
        return None

    def only_project(self, otherwise: str) -> str:
        """`otherwise` tells the user what to do where there are several."""
        if len(projects := self.projects()) > 1:
            raise InputError(f"Each of the projects {some(projects)} has a champion of its own. {otherwise}")
        return projects[0] if projects else UNKNOWN_PROJECT

    def champions(self) -> dict[str, RunFolder | None]:
        return {project: self.champion(project) for project in self.projects()}

    def project_followed(self, recipe: Recipe) -> str:
        """Whose line the recipe's generations go on from: its own, or until it has one, the one that it names."""
        own = recipe.meta.project
        return own if self.line_of(own) else recipe.incremental.from_project or own

    def champion_for(self, recipe: Recipe) -> RunFolder | None:
        """What a generation of this recipe continues from and is judged against."""
        return self.champion(self.project_followed(recipe))

    def fallbacks(self, project: str) -> list[RunFolder]:
        """Where a rollback can go, nearest first."""
        runs = (self.promoted(entry) for entry in reversed(self.line_of(project)[:-1]))
        return [run for run in runs if run and run.has_weights and not self.taint(run)]

    def canary(self, project: str | None = None) -> Entry | None:
        """The entry that began the project's trial, unless a decision has followed or a tombstone has ended it."""
        kinds = ("canary", "withdrawal", "promotion", "rollback")
        decisions = (
            e for e in reversed(self.entries) if e.kind in kinds and project in (None, e.details.get("project"))
        )
        last = next(decisions, None)
        run = self.promoted(last) if last and last.kind == "canary" else None
        return last if run and run.has_weights and not self.taint(run) else None

    def rolled_back(self) -> set[str]:
        promoted = {str(entry.generation) for entry in self.entries if entry.kind == "promotion"}
        return promoted - {entry.generation for entry in self.line}
