"""The x402 gate on training jobs: one confirmed asset transfer on Algorand pays for one job."""

import base64
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Self

from fastapi import HTTPException

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import is_on
from mindxtrain_assets.resources import http
from mindxtrain_assets.signing.ledger import Ledger

USDC, DECIMALS, INVOICE_MINUTES = "31566704", 6, 15
_ALGOD = "MINDXTRAIN_ALGORAND_ALGOD"


def _setting(name: str, pattern: str, what: str, default: str = "") -> str:
    if not re.fullmatch(pattern, value := os.environ.get(f"MINDXTRAIN_X402_{name}", "").strip() or default):
        raise InputError(f"MINDXTRAIN_X402_REQUIRED is on. Set MINDXTRAIN_X402_{name} to {what}.")
    return value


def _is_an_id(text: str) -> bool:
    """Its last letter has spare bits, so one transaction could otherwise be spelled in 16 ways."""
    return (
        bool(re.fullmatch(r"[A-Z2-7]{52}", text))
        and base64.b32encode(base64.b32decode(text + "===="))[:52] == text.encode()
    )


@dataclass(frozen=True)
class Till:
    home: Path
    algod: str
    receiver: str
    asset: int
    price: Decimal
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls, home: Path) -> Self | None:
        if not is_on("MINDXTRAIN_X402_REQUIRED"):
            return None
        return cls(
            home,
            http.address_from(f"{_ALGOD}_URL", os.environ.get(f"{_ALGOD}_URL", "")),
            _setting("RECEIVER", r"[A-Z2-7]{58}", "an Algorand address"),
            int(_setting("ASSET_ID", r"[1-9][0-9]*", "an asset's id", USDC)),
            Decimal(_setting("PRICE_USDC", r"(?=.*[1-9])[0-9]+(\.[0-9]{1,6})?", "a price above 0", "1.0")),
            http.secret_from(f"{_ALGOD}_TOKEN"),
        )

    def _invoice(self, label: str, generation: str) -> dict[str, object]:
        return {
            "invoice_id": f"job-{label}",
            "run_id": generation,
            "amount_usdc": float(self.price),
            "receiver": self.receiver,
            "asset_id": self.asset,
            "pay_url": os.environ.get("MINDXTRAIN_FACILITATOR_URL"),
            "expires_at": (datetime.now(UTC) + timedelta(minutes=INVOICE_MINUTES)).isoformat(timespec="seconds"),
        }

    def _fault(self, tx_id: str) -> str | None:
        if not _is_an_id(tx_id):
            return "settlement_tx is no Algorand transaction id"
        try:
            url, headers = f"{self.algod}/v2/transactions/pending/{tx_id}", {"X-Algo-API-Token": self.token}
            reply = http.send("GET", url, timeout=10, headers=headers)
            transfer, is_confirmed = reply["txn"]["txn"], reply.get("confirmed-round", 0) > 0
            faults = {
                "it is not confirmed": not is_confirmed,
                f"it is no transfer of asset {self.asset}": (transfer["type"], transfer.get("xaid"))
                != ("axfer", self.asset),
                "it went to another receiver": transfer.get("arcv") != self.receiver,
                f"it is less than {self.price}": transfer.get("aamt", 0) < self.price.scaleb(DECIMALS),
            }
        except (http.ServiceError, KeyError, TypeError, AttributeError) as error:
            if getattr(error, "status", None) == 404:
                return "the node does not know it"
            raise HTTPException(503, "The Algorand node cannot be asked. Send the same payment again later.") from None
        return next((fault for fault, applies in faults.items() if applies), None)

    def check(self, tx_id: str | None, label: str, generation: str) -> None:
        if not tx_id:
            raise HTTPException(402, {"error": "payment required", "invoice": self._invoice(label, generation)})
        if fault := self._fault(tx_id):
            raise HTTPException(402, {"error": fault, "tx_id": tx_id[:64].encode(errors="replace").decode()})

    def refuse_reuse(self, tx_id: str) -> None:
        """Hold the ledger's lock from here until the payment is taken."""
        if any(entry.kind == "payment" and entry.details["tx_id"] == tx_id for entry in Ledger(self.home).entries()):
            raise HTTPException(402, {"error": "it has paid for another job", "tx_id": tx_id})

    def take(self, tx_id: str, job_id: str, generation: str) -> None:
        details = {"tx_id": tx_id, "job_id": job_id, "asset_id": self.asset, "price": str(self.price)}
        Ledger(self.home).append("payment", generation=generation, details=details)
