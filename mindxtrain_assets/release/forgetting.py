"""Forgetting as a whole: the tombstone, the servers that must stop answering, and the text that must go."""

from collections.abc import Collection
from pathlib import Path

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.home import is_writable
from mindxtrain_assets.core.text import some
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.pipeline.registry import Registry
from mindxtrain_assets.provenance.signing.ledger import DamagedLedger
from mindxtrain_assets.registry.audit.forget import Erased, apply_tombstones, erase_without_the_ledger, tombstone


def forget(home: Path, row_ids: Collection[str], purge: bool, reason: str, log: Log) -> Erased:
    """Servers go first, since a purge waits for any training. Doing it again finishes what was cut off."""
    from mindxtrain_assets.release.follow import replace_tainted

    tombstone(home, row_ids, purge, reason)
    try:
        replace_tainted(home, log)
    finally:
        erased = apply_tombstones(home, log, wait=purge)
    return erased


def uphold_tombstones(home: Path, log: Log) -> None:
    """For whatever opens a home: older files may have been put back since. It is quick when none were."""
    if not is_writable(home):
        return
    try:
        erased = apply_tombstones(home, log)
    except DamagedLedger:
        _tell(erase_without_the_ledger(home, log), log)
        raise
    _tell(erased, log)
    if (registry := Registry(home).read()).tombstones and registry.served_tainted():
        from mindxtrain_assets.release.follow import replace_tainted

        try:
            replace_tainted(home, log)
        except MindxtrainError as error:
            log(f"note: {error}")


def _tell(erased: Erased, log: Log) -> None:
    if erased.files:
        log(f"note: purged rows had come back with {some(list(erased.files))}, and are erased again.")
    for link in erased.other_links:
        log(f"note: a hard link outside the home still holds purged text: {link}")
