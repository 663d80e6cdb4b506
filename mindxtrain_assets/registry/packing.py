"""Moves the lists of an old generation into its pack, and back. Most of their lines are those of the one before."""

from pathlib import Path

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.files import link_or_copy, sync, sync_tree, write_atomic
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.core.packs import PACKED, Pack, last_pack, pack_path, read_stored, texts_of, to_listing, to_pack
from mindxtrain_assets.core.text import timestamp
from mindxtrain_assets.data.parsed import FILES, PARSED, ROWS
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.artifacts import CURATION, LEARNED, PARENT
from mindxtrain_assets.provenance.receipt.signature import Amendment, signed_pack

_LISTS = (
    PARENT.path, f"snapshot/{FILES}", f"snapshot/{ROWS}", CURATION.path, "corpus/ledger.jsonl", "corpus/holdout.jsonl",
    "corpus/inherited.jsonl", "corpus/profile.json", "shards/index.json", LEARNED,
)  # fmt: skip
_TRAINED = "corpus/train.jsonl"
"""It stays on disk with the weights, since every descendant's evaluation may read it."""


def loose_lists(run: RunFolder, keeps_weights: bool) -> list[Path]:
    """The files that a pack could take. A snapshot of version 1 has no parts to give text back from."""
    names = _LISTS if keeps_weights else (*_LISTS, _TRAINED)
    paths = [path for name in names if (path := run.path / name).is_file()]
    if not paths or not (run.of("dream_snapshot") / PARSED).is_dir():
        return []
    texts = texts_of(run.path)
    return [path for path in paths if to_listing(path.read_bytes(), texts)]


def _base(earlier: RunFolder | None) -> Pack | None:
    """Without one that is whole, a new chain begins."""
    try:
        pack = signed_pack(earlier.path, earlier.amendments()) if earlier else None
        return list(pack.chain())[0] if pack else None  # noqa: RUF015  (it checks every link)
    except MismatchError:
        return None


def pack(run: RunFolder, files: list[Path], earlier: RunFolder | None) -> None:
    """Hold the lock of both, and verify `run` first. No file is removed before the pack on disk has given it back."""
    own = last_pack(run.path)
    base, texts = own or _base(earlier), texts_of(run.path)
    names = {*(own.digests if own else ()), *(path.relative_to(run.path).as_posix() for path in files)}
    listings = {name: listing for name in sorted(names) if (listing := to_listing(read_stored(run.path / name), texts))}
    data, number = to_pack(listings, base), base.number + 1 if base else 1
    name = pack_path(run.path, number).relative_to(run.path).as_posix()
    with run.workspace() as work:
        write_atomic(work / name, data)
        for each in base.chain() if base and not own else ():
            link_or_copy(each.path, pack_path(work, each.number))
        sync_tree(work / PACKED)
        run.add_amendment(Amendment(kind="pack", at=timestamp(), files={name: digest_bytes(data)}), work)
        (work / name).rename(run.path / name) if own else (work / PACKED).rename(run.path / PACKED)
    sync(run.path / PACKED)
    sync(run.path)
    stored = Pack(run.path / name, digest_bytes(data))
    for path in files:
        stored.read(path.relative_to(run.path).as_posix())
        path.unlink()


def unpack(run: RunFolder, work: Path, names: list[str]) -> list[str]:
    """Puts these packed files back on disk, where they stay until the next gc. Hold the run's lock."""
    for name in names:
        write_atomic(work / "unpacked", read_stored(run.path / name))
        (work / "unpacked").rename(run.path / name)
        sync((run.path / name).parent)
    return names
