"""The x402 gate, with the x402 Foundation's client, and loopback servers that answer as algod and a facilitator do."""

import base64
import hashlib
import json

import msgpack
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


def decoded(header):
    return json.loads(base64.b64decode(header))


def test_an_algorand_transfer_in_the_payment_header_is_checked_then_sent(tmp_path, monkeypatch):
    zero, known = "A" * 52 + "Y5HFKQ", {}  # The address of 32 zero bytes.

    def node(request):
        if request.method == "POST":
            digest = hashlib.new("sha512_256", b"TX" + request.body.partition(b"\xa3txn")[2]).digest()
            known[tx_id := base64.b32encode(digest).decode()[:52]] = PAID | {"arcv": zero}
            return {"txId": tx_id}
        transfer = known.get(request.path.rpartition("/")[2])
        return {"confirmed-round": 9, "txn": {"txn": transfer}} if transfer else (404, {})

    def pay(group=1, body=None, **changes):
        transfer = dict(sorted((PAID | {"arcv": bytes(32)} | changes).items()))
        signed = base64.b64encode(msgpack.packb({"sig": bytes(64), "txn": transfer})).decode()
        payment = {"x402Version": 2, "accepted": offer, "payload": {"paymentGroup": [signed] * group}}
        header = {"PAYMENT-SIGNATURE": base64.b64encode(json.dumps(payment).encode())}
        return api.post(JOBS, json={"recipe": "quickstart"} | (body or {}), headers=header)

    with service(node) as algod:
        for name, value in {"X402_REQUIRED": "1", "X402_RECEIVER": zero, "ALGORAND_ALGOD_URL": algod.url}.items():
            monkeypatch.setenv(f"MINDXTRAIN_{name}", value)
        asked = (api := client(tmp_path)).post(JOBS, json={"recipe": "quickstart"})
        (offer,) = decoded(asked.headers["PAYMENT-REQUIRED"])["accepts"]
        assert (offer["amount"], offer["asset"], asked.json()["accepts"]) == ("1000000", "31566704", [offer])
        wrong = [
            pay(aamt=1),
            pay(arcv=b"x" * 32),
            pay(xaid=1),
            pay(group=2),
            pay(aamt="x"),
            pay(body={"out_dir": "../x"}),
        ]
        wrong.append(api.post(JOBS, json={"recipe": "quickstart"}, headers={"PAYMENT-SIGNATURE": "e30="}))
        assert [each.status_code for each in wrong] == [402] * 5 + [422, 402] and not algod.requests
        assert [decoded(pay().headers["PAYMENT-RESPONSE"])["transaction"]] == list(known)
        assert "paid for another job" in pay().json()["error"] and len(api.get(JOBS).json()) == 1


@pytest.mark.slow
def test_the_official_client_pays_on_base(tmp_path, monkeypatch):
    x402 = pytest.importorskip("x402")
    from eth_account import Account
    from x402.http import x402HTTPClientSync
    from x402.mechanisms.evm import EthAccountSigner
    from x402.mechanisms.evm.exact import ExactEvmScheme
    from x402.schemas import SettleRequest

    def facilitator(request):
        asked = SettleRequest.model_validate(request.json)
        allowed = asked.payment_payload.payload["authorization"]
        assert (allowed["to"], allowed["value"]) == (asked.payment_requirements.pay_to, "500000")
        if request.path == "/verify":
            return {"isValid": is_funded, "invalidReason": "insufficient_funds"}
        return {"success": True, "transaction": allowed["nonce"], "network": "eip155:84532"}

    signer = ExactEvmScheme(EthAccountSigner(Account.from_key("0x" + "11" * 32)))
    payer, job = x402HTTPClientSync(x402.x402ClientSync().register("eip155:*", signer)), {"recipe": "quickstart"}
    with service(facilitator) as server:
        settings = {"REQUIRED": "1", "NETWORK": "base-sepolia", "RECEIVER": "0x" + "22" * 20, "PRICE_USDC": "0.5"}
        for name, value in settings.items():
            monkeypatch.setenv(f"MINDXTRAIN_X402_{name}", value)
        monkeypatch.setenv("MINDXTRAIN_FACILITATOR_URL", server.url)
        asked = (api := client(tmp_path)).post(JOBS, json=job)
        payment = payer.create_payment_payload(payer.get_payment_required_response(asked.headers.get, asked.json()))
        headers, is_funded = payer.encode_payment_signature_header(payment), False
        assert "insufficient_funds" in api.post(JOBS, json=job, headers=headers).json()["error"]
        is_funded = True
        assert payer.get_payment_settle_response(api.post(JOBS, json=job, headers=headers).headers.get).success
        assert api.post(JOBS, json=job, headers=headers).status_code == 402 and len(api.get(JOBS).json()) == 1
