import tarfile

import pytest

from mindxtrain_assets.core.errors import MismatchError
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.data.bundles import MEMBER_BYTES, copies_in
from mindxtrain_assets.data.sources import SourceFile
from mindxtrain_assets.pipeline.shared_files import ingest

CONTENTS = {"a": b"", "b": b"x" * 512, "again": b"x" * 512, "c": b"{}\n", "large": b"y" * (MEMBER_BYTES + 1)}


def test_an_hours_small_files_are_one_tar_file_which_is_mended_when_damaged(tmp_path):
    files = [SourceFile(tmp_path / agent, f"{agent}/20260101_020000_training.jsonl", agent) for agent in CONTENTS]
    for file in files:
        file.path.write_bytes(CONTENTS[file.agent])
    listing, names = ingest(tmp_path, files, tmp_path)
    assert [(file["blake3"], file["bytes"]) for file in listing] == [
        (digest_bytes(d), len(d)) for d in CONTENTS.values()
    ]
    (bundle,) = tmp_path.glob("sources/*.tar")
    assert set(names.values()) == {bundle.name, digest_bytes(CONTENTS["large"])}
    small = {digest_bytes(data): data for agent, data in CONTENTS.items() if agent != "large"}
    with tarfile.open(bundle) as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == small
    bundle.chmod(0o644)
    bundle.write_bytes(bundle.read_bytes()[:-1])
    with pytest.raises(MismatchError, match="is damaged"):
        copies_in(bundle)
    ingest(tmp_path, files, tmp_path)
    assert {copy.name: copy.read_bytes() for copy in copies_in(bundle)} == small
