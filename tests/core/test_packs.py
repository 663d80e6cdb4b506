from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.core.packs import PACKED, Pack, pack_path, read_stored, to_listing, to_pack

LINES = st.lists(st.sampled_from([b"", b"a", b"b", b"c\r", b"+a", b"=0 1", b"\xff"]), max_size=12)


@given(st.lists(st.dictionaries(st.sampled_from(["x", "y/z"]), LINES.map(b"\n".join)), min_size=1, max_size=4))
def test_a_chain_gives_back_every_version_in_any_order(tmp_path_factory, versions):
    (folder := tmp_path_factory.mktemp("run")).joinpath(PACKED).mkdir()
    packs = [None]
    for number, files in enumerate(versions, 1):
        listings = {name: to_listing(data, {}) for name, data in files.items()}
        pack_path(folder, number).write_bytes(to_pack(listings, packs[-1]))
        packs.append(Pack(pack_path(folder, number)))
        assert {name: read_stored(folder / name) for name in files} == files
    assert [{name: pack.read(name) for name in pack.digests} for pack in packs[:0:-1]] == versions[::-1]


def test_text_that_could_not_be_given_back_is_not_packed():
    line = b'{"row_id":"%b","messages":[1]}' % (row_id := b"a" * 32)
    assert to_listing(line, {}) is to_listing(line, {row_id.decode(): b"[2]}"}) is None
    assert to_listing(line, {row_id.decode(): b"[1]}"}).lines == [line.removesuffix(b"[1]}")]
