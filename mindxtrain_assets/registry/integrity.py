"""Whether finished generations are as they were signed, quickly enough to ask at each `status`."""

import os
from contextlib import suppress

from mindxtrain_assets.core.errors import MindxtrainError
from mindxtrain_assets.core.files import write_atomic
from mindxtrain_assets.core.hashing import digest_bytes, digest_json
from mindxtrain_assets.core.home import user_cache
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.receipt.verify import UNHASHED
from mindxtrain_assets.provenance.signing.keys import trusted_keys


def _fingerprint(run: RunFolder) -> str:
    """Each new link to a shared file changes its ctime, so there the modification time has to do."""
    found = []
    for parent, folders, names in os.walk(run.path):
        folders[:] = sorted(name for name in folders if name not in UNHASHED or parent != str(run.path))
        for path in (f"{parent}/{name}" for name in sorted(names)):
            status = os.lstat(path)
            changed = status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
            found.append(f"{path!a} {status.st_ino} {status.st_size} {changed}")
        found += map(ascii, folders)
    return digest_json([found, sorted(key.keyid for key in trusted_keys())])


def alteration_of(run: RunFolder, rehash: bool = False) -> str | None:
    """What is wrong with a finished generation, and what to do. None if it is intact.

    Unless asked to `rehash`, it takes one that was intact to be so while no file's size, time or inode has changed.
    That is remembered outside the home, where whoever altered the home could not vouch for it.
    """
    mark, now = user_cache() / "intact" / digest_bytes(os.fsencode(run.path))[:32], _fingerprint(run)
    with suppress(OSError):
        if not rehash and mark.read_bytes() == now.encode():
            return None
    try:
        findings = run.examined()[1]
        fault = None if findings.is_intact else f"{run.name} {findings.verdict}"
    except MindxtrainError as error:
        fault = f"{run.name} does not verify: {error}"
    with suppress(OSError):
        mark.unlink(missing_ok=True) if fault else write_atomic(mark, now)
    return fault
