"""Where a payment is checked and settled: on Algorand by the operator's node, on Base by an x402 facilitator."""

import base64
import hashlib
import re
import time
from dataclasses import dataclass, field
from typing import Any

import msgpack
from fastapi import HTTPException

from mindxtrain_assets.api.x402 import VERSION, BadPayment
from mindxtrain_assets.clients import http

CONFIRM_SECONDS, POLL_SECONDS = 30, 0.5


def _unreachable(who: str) -> HTTPException:
    return HTTPException(503, f"The {who} cannot be asked. Send the same payment again later.")


def _base32(data: bytes) -> str:
    return base64.b32encode(data).decode().rstrip("=")


def _sha512_256(data: bytes) -> bytes:
    return hashlib.new("sha512_256", data).digest()


def _is_an_id(text: str) -> bool:
    """Its last letter has spare bits, so one transaction could otherwise be spelled in 16 ways."""
    return bool(re.fullmatch(r"[A-Z2-7]{52}", text)) and _base32(base64.b32decode(text + "====")) == text


@dataclass(frozen=True)
class Algorand:
    offer: dict[str, Any]
    algod: str
    token: str = field(repr=False)

    def _ask(self, method: str, path: str, **more: Any) -> Any:
        """None for a transaction that the node does not know."""
        headers = {"X-Algo-API-Token": self.token, "Content-Type": "application/x-binary"}
        try:
            return http.send(method, f"{self.algod}/v2/transactions{path}", timeout=10, headers=headers, **more)
        except http.ServiceError as error:
            if (method, error.status) == ("GET", 404):
                return None
            if (method, error.status) == ("POST", 400):
                raise BadPayment(f"the node refuses it: {str(error).partition('400: ')[2]}") from None
            raise _unreachable("Algorand node") from None

    def _check(self, transfer: dict[str, Any]) -> None:
        asset, amount = int(self.offer["asset"]), int(self.offer["amount"])
        if (transfer["type"], transfer.get("xaid")) != ("axfer", asset):
            raise BadPayment(f"it is no transfer of asset {asset}")
        if transfer.get("arcv") != self.offer["payTo"]:
            raise BadPayment("it went to another receiver")
        if transfer.get("aamt", 0) < amount:
            raise BadPayment(f"it is less than {amount / 10**6}")

    def confirm(self, tx_id: str, seconds: float = 0) -> str:
        """Checks a transfer that has been sent, and waits so long for its block."""
        if not _is_an_id(tx_id):
            raise BadPayment("settlement_tx is no Algorand transaction id")
        deadline = time.monotonic() + seconds
        while (reply := self._ask("GET", f"/pending/{tx_id}")) is not None:
            try:
                self._check(reply["txn"]["txn"])
                if reply.get("confirmed-round", 0) > 0:
                    return tx_id
            except (KeyError, TypeError, AttributeError):
                raise _unreachable("Algorand node") from None
            if reply.get("pool-error") or time.monotonic() >= deadline:
                raise BadPayment("it is not confirmed")
            time.sleep(POLL_SECONDS)
        raise BadPayment("the node does not know it")

    def settle(self, payment: dict[str, Any]) -> str:
        """Sends the client's signed transfer, if it is the right one. The node checks the signature."""
        try:
            (signed,) = map(base64.b64decode, payment["payload"]["paymentGroup"])
            transfer = msgpack.unpackb(signed)["txn"]
            receiver = transfer.get("arcv", b"")
            self._check(transfer | {"arcv": _base32(receiver + _sha512_256(receiver)[-4:])})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BadPayment("paymentGroup does not hold one signed transaction") from None
        tx_id = _base32(_sha512_256(b"TX" + msgpack.packb(transfer)))
        if self._ask("GET", f"/pending/{tx_id}") is None:
            self._ask("POST", "", content=signed)
        return self.confirm(tx_id, CONFIRM_SECONDS)


@dataclass(frozen=True)
class Facilitated:
    offer: dict[str, Any]
    facilitator: str
    key: str = field(repr=False)

    def confirm(self, tx_id: str) -> str:
        raise BadPayment("settlement_tx is for Algorand. Pay with an x402 client")

    def settle(self, payment: dict[str, Any]) -> str:
        body = {"x402Version": VERSION, "paymentPayload": payment, "paymentRequirements": self.offer}
        for route, passed, reason in (("verify", "isValid", "invalidReason"), ("settle", "success", "errorReason")):
            try:
                reply = http.send("POST", f"{self.facilitator}/{route}", self.key, 120, json=body)
                if reply[passed] is not True:
                    raise BadPayment(f"the facilitator refuses it: {str(reply.get(reason))[:200]}")
            except (http.ServiceError, KeyError, TypeError) as error:
                if getattr(error, "status", None) == 400:
                    raise BadPayment(f"the facilitator refuses it: {str(error).partition('400: ')[2]}") from None
                raise _unreachable("facilitator") from None
        if not reply.get("transaction"):
            raise _unreachable("facilitator")
        return str(reply["transaction"])
