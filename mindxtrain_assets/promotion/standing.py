"""What the ledger's entries add up to: the line of champions, the tombstones, and what is served."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Self

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.lineage.ancestry import Tombstones
from mindxtrain_assets.resources.run_folder import RunFolder
from mindxtrain_assets.signing.ledger import Entry, Ledger


@dataclass
class Standing:
    home: Path
    entries: list[Entry] = field(default_factory=list)
    line: list[Entry] = field(default_factory=list)
    """The promotions that were not rolled back, oldest first."""
    tombstones: set[str] = field(default_factory=set)
    purged: set[str] = field(default_factory=set)
    served: dict[str, Entry] = field(default_factory=dict)
    """By place, newest last. A server may have ended by itself since."""

    def read(self, until: int | None = None) -> Self:
        """Stops before the entry `until`. Raises GateError on a damaged ledger, and then holds what came before."""
        for entry in takewhile(lambda entry: entry.number != until, Ledger(self.home).entries()):
            self.entries.append(entry)
            if entry.kind == "promotion":
                self.line = [*(held for held in self.line if held.generation != entry.generation), entry]
            elif entry.kind == "rollback":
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
        """The tombstoned rows that its weights saw, by themselves or through an ancestor."""
        return sorted(run.learned().row_ids & self.tombstones) if self.tombstones else []

    def promoted(self, entry: Entry) -> RunFolder | None:
        """None once the folder is gone, or holds another generation of the same name."""
        run = RunFolder(self.home, str(entry.generation))
        return run if run.is_sealed and run.manifest_digest == entry.details["manifest"] else None

    def champion(self) -> RunFolder | None:
        """The last promoted generation that is clean. None is the base model."""
        for entry in reversed(self.line):
            if (run := self.promoted(entry)) is None:
                raise MismatchError(
                    f"The champion {entry.generation} is gone, or its manifest is not the one that was promoted. "
                    "Restore its folder, or run `mindxtrain rollback`."
                )
            if not self.taint(run) and (entry is self.line[-1] or run.has_weights):
                return run
        return None

    def fallbacks(self) -> list[RunFolder]:
        """Where a rollback can go, nearest first."""
        runs = (self.promoted(entry) for entry in reversed(self.line[:-1]))
        return [run for run in runs if run and run.has_weights and not self.taint(run)]
