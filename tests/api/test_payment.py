"""The x402 gate, against a loopback server that answers as algod does."""

import pytest

from tests.api.test_routes import JOBS, client
from tests.services import service

RECEIVER = "R" * 58
PAID = {"type": "axfer", "xaid": 31566704, "aamt": 2_500_000, "arcv": RECEIVER}
TRANSFERS = {
    "B": (PAID, 0, "not confirmed"),
    "C": (PAID | {"xaid": 1}, 9, "no transfer of asset"),
    "D": ({"type": "pay", "amt": 2_500_000, "rcv": RECEIVER}, 9, "no transfer of asset"),
    "E": (PAID | {"aamt": 2_499_999}, 9, "less than 2.5"),
    "F": (PAID | {"arcv": "S" * 58}, 9, "another receiver"),
    "G": (PAID, 9, "paid for another job"),
}


def algod(request):
    if (letter := request.path.removeprefix("/v2/transactions/pending/")[0]) not in TRANSFERS:
        return 500 if letter == "Z" else 404, {"message": "could not find the transaction"}
    return {"confirmed-round": TRANSFERS[letter][1], "pool-error": "", "txn": {"sig": "", "txn": TRANSFERS[letter][0]}}


def test_one_right_payment_buys_one_job(tmp_path, monkeypatch):
    def submit(api, tx_id=None, **more):
        return api.post(JOBS, json={"recipe": "quickstart", "settlement_tx": tx_id, **more})

    with service(algod) as node:
        monkeypatch.setenv("MINDXTRAIN_X402_REQUIRED", "on")
        monkeypatch.setenv("MINDXTRAIN_ALGORAND_ALGOD_URL", node.url)
        with pytest.raises(ValueError, match="MINDXTRAIN_X402_RECEIVER"):
            client(tmp_path)
        monkeypatch.setenv("MINDXTRAIN_X402_RECEIVER", RECEIVER)
        monkeypatch.setenv("MINDXTRAIN_X402_PRICE_USDC", "2.5")
        api, good = client(tmp_path), "G".ljust(52, "A")
        invoice = submit(api).json()["detail"]["invoice"]
        assert (invoice["invoice_id"], invoice["amount_usdc"], invoice["receiver"]) == ("job-quickstart", 2.5, RECEIVER)
        assert [submit(api, good, **more).status_code for more in ({"out_dir": "../x"}, {})] == [422, 200]

        restarted = client(tmp_path)
        for letter, (*_, expected) in TRANSFERS.items():
            refused = submit(restarted, letter.ljust(52, "A"))
            assert (refused.status_code, expected in refused.json()["detail"]["error"]) == (402, True)
        others = (good.lower(), good[:-1] + "B", "../" * 9, "H".ljust(52, "A"), "Z".ljust(52, "A"))
        assert [submit(restarted, each).status_code for each in others] == [402, 402, 402, 402, 503]
        assert len(restarted.get(JOBS).json()) == 1
