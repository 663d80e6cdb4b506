import os

from mindxtrain_assets.core import hashing
from mindxtrain_assets.core.hashing import LARGE_BYTES, digest_bytes, digest_directory, digest_file

EMPTY = "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262"


def test_the_1x_vectors(tmp_path):
    assert digest_directory(tmp_path) == EMPTY
    (tmp_path / "a").mkdir()
    (tmp_path / "e").mkdir()
    for name, text in {"B.bin": "", "a/b.txt": "two\n", "a.txt": "one\n"}.items():
        (tmp_path / name).write_text(text)
    assert digest_file(tmp_path / "B.bin") == EMPTY
    assert digest_file(tmp_path / "a.txt") == "e0e63aa4c8e1ed796cb104d8a074e553c99fff18d140e886667013ef2780ae23"
    assert digest_directory(tmp_path) == "9b56a81d1829e7080ee276cf89683bcc3b4e94a64f84272c699c2f332e8d6fdc"


def test_links_to_files_count_and_other_links_do_not(tmp_path):
    plain, linked = tmp_path / "plain", tmp_path / "linked"
    plain.mkdir()
    linked.mkdir()
    (plain / ".hidden").write_text("x")
    (linked / ".hidden").symlink_to(plain / ".hidden")
    (linked / "folder").symlink_to(plain)
    (linked / "broken").symlink_to(tmp_path / "nothing")
    assert digest_directory(linked) == digest_directory(plain) != EMPTY


def test_a_mapped_file_has_the_digest_of_its_bytes(tmp_path):
    (path := tmp_path / "large").write_bytes(data := bytes(range(251)) * (LARGE_BYTES // 250))
    assert digest_file(path) == digest_file(str(path)) == digest_bytes(data)


def test_a_run_hashes_a_large_file_once_and_again_after_any_change(tmp_path, monkeypatch):
    reads, digest_large = [], hashing._digest_large
    monkeypatch.setattr(hashing, "_digest_large", lambda path: reads.append(path) or digest_large(path))
    (path := tmp_path / "large").write_bytes(before := b"a" * LARGE_BYTES)
    for _ in range(3):
        with hashing.hashing_once("one"):
            assert digest_file(path) == digest_bytes(before)
    assert len(reads) == 1
    with hashing.hashing_once("one"):
        was = path.stat()
        path.write_bytes(after := b"b" * LARGE_BYTES)
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        assert digest_file(path) == digest_bytes(after)
    with hashing.hashing_once("another"):
        digest_file(path)
    digest_file(path)
    assert len(reads) == 4
