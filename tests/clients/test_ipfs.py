"""Against a real offline kubo, and against a loopback gateway for what a sound one never sends."""

import json
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multiformats import CID, multihash

from mindxtrain_assets.clients.ipfs import to_node
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.files import read_json
from tests.support import chat, serving, sets

DATA = json.dumps(chat("q", "a")).encode()


def cid_of(block, codec="raw"):
    return CID("base32", 1, codec, multihash.digest(block, "sha2-256"))


def folder_block(name):
    link = b"\x0a\x24" + bytes(cid_of(DATA)) + bytes([0x12, len(name)]) + name
    return bytes([0x12, len(link)]) + link + b"\x0a\x02\x08\x01"


def check(cli, cid, gateway):
    return cli("dataset", "check", f"cid://{cid}", "--json", *sets(data__gateway=gateway))


@pytest.mark.parametrize(
    ("replies", "code", "message"),
    [
        ([(503, b""), (200, DATA)], 0, ""),
        ([(200, DATA + b" ")], 2, "does not have that CID"),
        ([(404, b"")], 1, "HTTP 404"),
        ([(402, b"")], 1, "MINDXTRAIN_GATEWAY_TOKEN"),
    ],
)
def test_a_gateway_is_retried_and_not_trusted(cli, monkeypatch, replies, code, message):
    def answer(path, headers):
        asked.append((path, headers["Authorization"]))
        return replies[len(asked) - 1][0], {}, replies[len(asked) - 1][1]

    asked = []
    monkeypatch.setenv("MINDXTRAIN_GATEWAY_TOKEN", "hush-hush")
    with serving(answer) as address:
        monkeypatch.setenv("MINDXTRAIN_GATEWAY_URL", f"{address}/ipfs/")
        result = check(cli, cid_of(DATA), address)
    assert (result.code, message in result.err, "hush-hush" in result.err) == (code, True, False)
    assert asked == [(f"/ipfs/{cid_of(DATA)}?format=raw", "Bearer hush-hush")] * len(replies)


@pytest.mark.parametrize("own", ["", "http://127.0.0.1:1", "https://127.0.0.1:PORT", "http://localhost:PORT"])
def test_the_token_goes_to_no_other_gateway_than_its_own(cli, monkeypatch, own):
    sent = []
    monkeypatch.setenv("MINDXTRAIN_GATEWAY_TOKEN", "hush-hush")
    with serving(lambda _, headers: sent.append(headers["Authorization"]) or (200, {}, DATA)) as address:
        monkeypatch.setenv("MINDXTRAIN_GATEWAY_URL", own.replace("PORT", address.rpartition(":")[2]))
        assert (check(cli, cid_of(DATA), address).code, sent) == (0, [None])


@pytest.mark.parametrize(("name", "code"), [(b"rows.jsonl", 0), (b"../rows.jsonl", 1)])
def test_a_name_cannot_leave_the_folder(cli, name, code):
    root = cid_of(block := folder_block(name), "dag-pb")
    with serving(lambda path, _: (200, {}, block if str(root) in path else DATA)) as address:
        result = check(cli, root, address)
    assert (result.code, "cannot name a file" in result.err) == (code, bool(code))


def test_cid_and_gateway_are_checked_before_a_run(cli, recipe_file):
    assert "is not a CID" in cli("run", recipe_file, "--name", "bad", "--data", "ipfs://stub-12").err
    assert "data.gateway: name" in cli("run", recipe_file, "--name", "bad", "--data", f"cid://{cid_of(DATA)}").err


@given(st.integers(0, 60), st.binary(max_size=3))
def test_any_block_is_a_node_or_an_error(at, piece):
    block = folder_block(b"rows.jsonl")
    with suppress(InputError):
        assert to_node(cid_of(block, "dag-pb"), block[:at] + piece + block[at + 1 :]).kind in (0, 1, 2, 5)


@pytest.mark.slow
def test_what_kubo_stores_is_the_same_corpus(kubo, cli, dreams, recipe_file, tmp_path):
    ipfs, gateway = kubo
    (tmp_path / "rows").write_bytes(b"".join(path.read_bytes() for path in dreams.rglob("*_training.jsonl")))
    with tarfile.open(tmp_path / "memory.tar", "w") as archive:
        archive.add(dreams, "memory")
    cids = [
        ipfs("add", "-Q", "--chunker=size-500", tmp_path / "rows"),
        ipfs("add", "-Q", "--cid-version=1", tmp_path / "memory.tar"),
        ipfs("add", "-Qr", "--max-directory-links=4", "--max-hamt-fanout=8", "--inline", dreams),
        ipfs("add", "-Qr", dreams),
    ]
    expected = cli("dataset", "check", dreams, "--json").json["corpus_hash"]
    assert [check(cli, cid, gateway).json["corpus_hash"] for cid in cids] == [expected] * 4

    source = ("--data", f"cid://{cids[-1]}", *sets(data__gateway=gateway))
    assert cli("run", recipe_file, "--name", "pinned", "--until", "dream_corpus", *source).code == 0
    index = read_json(cli.run_folder("pinned") / "corpus" / "index.json")
    assert (index["corpus_hash"], len(index["trained_by_agent"]), "newest" in index["splits"]) == (expected, 8, True)
