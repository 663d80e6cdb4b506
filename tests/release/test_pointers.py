from mindxtrain_assets.provenance.signing.ledger import Ledger

CONTRACT = "0x" + "ab" * 20


def test_pointers_reach_the_ledger_and_the_card(fleet, tmp_path):
    assert fleet("pointers", "--json").json == {}
    assert fleet("pointers", "--inft", f"base:{CONTRACT}:7", "--asa", "testnet:1").code == 0
    found = fleet("pointers", "--asa", "mainnet:12", "--agenticplace", "https://a.example/[x](y)", "--json").json
    assert (found["inft"]["token_id"], found["asa"]) == (7, {"network": "mainnet", "asset_id": 12})
    assert fleet("pointers", "-g", "one", "--json").json == {}
    assert fleet("publish", "--force", "--out", tmp_path / "out", "--set", "publish.bankon.subname=fleet").code == 0
    assert list(Ledger(fleet.home).entries())[-1].details["pointers"] == found | {"bankon": "fleet.bankon.eth"}
    card = (tmp_path / "out" / "README.md").read_text()
    assert all(text in card for text in (CONTRACT, "asset 12", "fleet.bankon.eth", r"\[x\]", "has not checked them"))


def test_a_wrong_pointer_is_refused_and_not_recorded(fleet):
    before = len(list(Ledger(fleet.home).entries()))
    for wrong in (
        "--inft=base:0x1:1",
        "--inft=7",
        "--asa=main:1",
        "--bankon=a b",
        "--agenticplace=https://u:pw@a.example",
    ):
        assert (refused := fleet("pointers", wrong)).code == 2 and wrong[2:].partition("=")[0] in refused.err
    assert len(list(Ledger(fleet.home).entries())) == before
