"""gc: frees the bulky files of old generations and packs their lists. Both are signed, so receipts still verify."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from mindxtrain_assets.core.disk import draw_on_reserve, keep_reserve
from mindxtrain_assets.core.errors import InputError, MismatchError
from mindxtrain_assets.core.hashing import digest_files, walk_files
from mindxtrain_assets.core.home import maintenance, shown
from mindxtrain_assets.core.packs import PACKED, packed_files
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.parsed import PARSED, REDACTED_COPIES, WHOLE
from mindxtrain_assets.pipeline import shared_files
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.parentage import origin_of
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.pipeline.run_folder import RunFolder, find_generation, generations_in
from mindxtrain_assets.provenance.artifacts import CHECKPOINT, QUANTIZED_MODEL, RECORDS
from mindxtrain_assets.provenance.receipt.signature import Amendment
from mindxtrain_assets.provenance.receipt.verify import UNHASHED
from mindxtrain_assets.provenance.record import read_record
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.registry.packing import loose_lists, pack, unpack

_WEIGHTS = ("checkpoint/*.safetensors", "checkpoint/tokenizer.json")
_DERIVED = ("quantized/*.safetensors", "quantized/tokenizer.json", "shards/*.tar", "tables/*.parquet")
# Second copies of the rows' text, which only a generation with a snapshot of version 1 has.
_COPIES = (f"snapshot/{WHOLE}", "corpus/inherited.jsonl")


def _is_tainted(registry: Registry, run: RunFolder) -> bool:
    with suppress(InputError, MismatchError):
        return bool(registry.taint(run))
    return False


def _protected(registry: Registry, runs: list[RunFolder], keep: int) -> tuple[dict[str, str], set[str]]:
    """Of these clean generations: those that stay whole, each with why, and those that keep their checkpoint."""
    sealed = [run for run in runs if run.is_sealed]
    whole = {run.name: "unfinished" for run in runs if not run.is_sealed}
    whole |= {run.name: f"one of the newest {keep}" for run in sealed[::-1][:keep]}
    champions = registry.champions()
    for project, champion in champions.items():
        earlier = [run for run in registry.fallbacks(project) if run != champion]
        whole |= {run.name: "where a rollback goes" for run in earlier[:1]}
    whole |= {entry.generation: "served" for entry in registry.served.values() if entry.generation}
    trials = (registry.canary(entry.details["project"]) for entry in registry.entries if entry.kind == "canary")
    whole |= {str(trial.generation): "a canary" for trial in trials if trial}
    whole |= {run.name: "the champion" for run in champions.values() if run}
    parents = {origin.generation for run in runs if run.name in whole and (origin := origin_of(run))}
    return whole, parents | {name for run in champions.values() if run for name in run.learned().inherited}


def _bulky(run: RunFolder, patterns: tuple[str, ...]) -> list[Path]:
    patterns += () if (run.of("dream_snapshot") / PARSED).exists() else _COPIES
    return sorted(path for pattern in patterns for path in run.path.glob(pattern))


def _is_all_ours(superseded: Path) -> bool:
    """Whether it holds one artifact as we made it. A checkpoint of 1.x has no record, and a user's file is in none."""
    for path in superseded.glob(f"{RECORDS}/*.json"):
        with suppress(InputError):
            recorded = getattr(read_record(superseded, path.stem), "files", {})
            present = digest_files(superseded)
            del present[f"{RECORDS}/{path.name}"]
            return present.items() <= recorded.items()
    return False


def _leftovers(run: RunFolder) -> tuple[list[Path], list[Path]]:
    """What can go, and what was moved aside but is not ours to delete."""
    superseded = sorted((run.home / "superseded" / run.name).glob("*"))
    ours = [folder for folder in superseded if _is_all_ours(folder)]
    scratch = [run.home / "work" / run.name, *([run.home / "cache" / "resume" / run.name] if run.is_sealed else [])]
    return ours + list(filter(Path.exists, scratch)), [folder for folder in superseded if folder not in ours]


def _unused_shared_files(home: Path) -> list[Path]:
    parts = [path for path in home.glob(f"cache/{PARSED}/*") if path.stat().st_nlink == 1]
    return [*shared_files.unused_sources(home), *parts, *home.glob(f"cache/{REDACTED_COPIES}/*")]


def _free(run: RunFolder, files: list[Path]) -> None:
    names: dict[str, str | None] = {path.relative_to(run.path).as_posix(): None for path in files}
    with run.workspace() as work:
        run.add_amendment(Amendment(kind="gc", at=timestamp(), files=names), work)
    for path in files:
        path.unlink()


def _drop_unfinished_weights(run: RunFolder, dry_run: bool) -> int:
    """Nothing is signed yet, so the artifacts go whole. Returns their size."""
    paths = [run.path / name for each in (CHECKPOINT, QUANTIZED_MODEL) for name in each.paths]
    size = sum(_own_size(walk_files(path)) for path in paths if path.is_dir())
    for artifact in () if dry_run else (QUANTIZED_MODEL, CHECKPOINT):
        if folder := run.set_aside(artifact):
            shutil.rmtree(folder)
    return size


def _project(run: RunFolder) -> str | None:
    with suppress(InputError, MismatchError):
        return run.recipe().meta.project
    return None


def _pack(runs: list[tuple[RunFolder, list[Path]]]) -> None:
    """Packs each generation's lists against the one before it in its project. It needs room, so it comes last."""
    for number, (run, lists) in enumerate(runs):
        if lists:
            before = (each for each, _ in reversed(runs[:number]) if _project(each) == _project(run))
            pack(run, lists, next(before, None))


def _own_size(files: Iterator[Path] | list[Path]) -> int:
    return sum(status.st_size for status in map(Path.stat, files) if status.st_nlink == 1)


def collect_garbage(home: Path, keep: int, dry_run: bool) -> dict[str, Any]:
    ledger, freed, damaged = Ledger(home), {}, {}
    not_ours: list[str] = []
    packed: list[tuple[RunFolder, list[Path]]] = []
    if not dry_run:
        draw_on_reserve(home)
    with maintenance(home), ledger.locked(), ExitStack() as locks:
        runs, registry = generations_in(home), Registry(home).read()
        tainted = [run for run in runs if _is_tainted(registry, run)]
        clean = [run for run in runs if run not in tainted]
        whole, parents = _protected(registry, clean, keep)
        parents -= {run.name for run in tainted}
        is_idle = True
        for run in tainted + clean:
            try:
                locks.enter_context(run.lock().acquire(timeout=0))
            except Timeout:
                whole[run.name], is_idle = "in use", False
                continue
            if run in tainted and not run.is_sealed:
                freed[run.name] = _drop_unfinished_weights(run, dry_run)
                whole[run.name] = "unfinished, but for its weights"
            files = [] if run.name in whole else _bulky(run, _DERIVED + (() if run.name in parents else _WEIGHTS))
            try:
                lists = [] if run.name in whole else loose_lists(run, keeps_weights=run.name in parents)
                if files or lists:
                    run.verified()  # An amendment must never cover up a change.
            except MismatchError as error:
                damaged[run.name] = str(error)
                continue
            copies = [] if run.name in whole else [run.path / name for name in UNHASHED]
            leftovers, foreign = _leftovers(run)
            folders = [*leftovers, *filter(Path.is_dir, copies)]
            not_ours += map(shown, foreign)
            if size := _own_size(files + lists) + sum(_own_size(walk_files(folder)) for folder in folders):
                freed[run.name] = freed.get(run.name, 0) + size
            if not dry_run:
                for folder in folders:
                    shutil.rmtree(folder)
                with suppress(OSError):
                    (home / "superseded" / run.name).rmdir()
                if files:
                    _free(run, files)
            if lists or (run.path / PACKED).exists():
                packed.append((run, lists))
        unlinked = _unused_shared_files(home) if is_idle else []
        total = sum(freed.values()) + _own_size(unlinked)
        if not dry_run:
            for path in unlinked:
                path.unlink()
            if freed:
                ledger.append("gc", details={"bytes": freed})
            keep_reserve(home)
            _pack(sorted(packed, key=lambda each: runs.index(each[0])))
    return {"dry_run": dry_run, "bytes": total, "freed": freed, "kept": whole, "damaged": damaged, "not_ours": not_ours}


def unpack_generation(home: Path, name: str, dry_run: bool, log: Log) -> list[str]:
    """The files that it puts back on disk."""
    run = find_generation(home, name)
    with maintenance(home), run.locked(log), run.workspace() as work:
        if run.is_sealed:
            run.verified()
        return packed_files(run.path) if dry_run else unpack(run, work, packed_files(run.path))
