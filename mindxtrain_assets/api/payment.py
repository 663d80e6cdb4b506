"""The x402 gate on training jobs: one settled payment buys one job."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from mindxtrain_assets.api import x402
from mindxtrain_assets.api.networks import Algorand, Facilitated
from mindxtrain_assets.clients import http
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.text import is_on
from mindxtrain_assets.provenance.signing.ledger import Ledger

DECIMALS = 6
# Each network's CAIP-2 id, its USDC, and what a client needs to sign for that.
NETWORKS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "algorand": ("algorand:wGHE2Pwdvd7S12BL5FaOP20EGYesN73ktiC1qzkkit8=", "31566704", {"decimals": DECIMALS}),
    "algorand-testnet": ("algorand:SGO1GKSzyE7IEPItTxCByw9x8FmnrCDexi9/cOUJOiI=", "10458941", {"decimals": DECIMALS}),
    "base": ("eip155:8453", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", {"name": "USD Coin", "version": "2"}),
    "base-sepolia": ("eip155:84532", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", {"name": "USDC", "version": "2"}),
}
_ALGOD, _FACILITATOR = "MINDXTRAIN_ALGORAND_ALGOD", "MINDXTRAIN_FACILITATOR"


def _setting(name: str, pattern: str, what: str, default: str = "") -> str:
    if not re.fullmatch(pattern, value := os.environ.get(f"MINDXTRAIN_X402_{name}", "").strip() or default):
        raise InputError(f"MINDXTRAIN_X402_REQUIRED is on. Set MINDXTRAIN_X402_{name} to {what}.")
    return value


def _service(prefix: str) -> tuple[str, str]:
    address = http.address_from(f"{prefix}_URL", os.environ.get(f"{prefix}_URL", ""))
    return address, http.secret_from(f"{prefix}_TOKEN")


@dataclass(frozen=True)
class PaymentGate:
    """Asks for a payment, has it settled, and records in the ledger that it is spent."""

    home: Path
    network: Algorand | Facilitated
    price: Decimal

    @classmethod
    def from_environment(cls, home: Path) -> Self | None:
        if not is_on("MINDXTRAIN_X402_REQUIRED"):
            return None
        name = _setting("NETWORK", "|".join(NETWORKS), f"one of {', '.join(NETWORKS)}", "algorand")
        price = Decimal(_setting("PRICE_USDC", r"(?=.*[1-9])[0-9]+(\.[0-9]{1,6})?", "a price above 0", "1.0"))
        (network, asset, extra), amount = NETWORKS[name], int(price.scaleb(DECIMALS))
        if not name.startswith("algorand"):
            receiver = _setting("RECEIVER", r"0x[0-9a-fA-F]{40}", f"an address on {name}")
            offer = x402.offer_of(network, asset, amount, receiver, extra)
            return cls(home, Facilitated(offer, *_service(_FACILITATOR)), price)
        receiver = _setting("RECEIVER", r"[A-Z2-7]{58}", "an Algorand address")
        asset = _setting("ASSET_ID", r"[1-9][0-9]*", "an asset's id", asset)
        return cls(home, Algorand(x402.offer_of(network, asset, amount, receiver, extra), *_service(_ALGOD)), price)

    @property
    def asset(self) -> int | str:
        asset: str = self.network.offer["asset"]
        return int(asset) if asset.isdigit() else asset

    def demand(self, label: str, generation: str) -> x402.PaymentRequired:
        invoice = {
            "invoice_id": f"job-{label}",
            "run_id": generation,
            "amount_usdc": float(self.price),
            "receiver": self.network.offer["payTo"],
            "asset_id": self.asset,
            "pay_url": os.environ.get(f"{_FACILITATOR}_URL"),
            "expires_at": (datetime.now(UTC) + timedelta(seconds=x402.TIMEOUT_SECONDS)).isoformat(timespec="seconds"),
        }
        return x402.PaymentRequired(self.network.offer, {"error": "payment required", "invoice": invoice})

    @contextmanager
    def settled(self, header: str | None, tx_id: str | None) -> Iterator[str]:
        """Gives an unspent transaction's id, and holds the ledger's lock until `take` has spent it."""
        network, ledger, tx_id = self.network, Ledger(self.home), tx_id or ""
        try:
            tx_id = network.settle(x402.payment_in(header, network.offer)) if header else network.confirm(tx_id)
            with ledger.locked():
                if any(entry.kind == "payment" and entry.details["tx_id"] == tx_id for entry in ledger.entries()):
                    raise x402.BadPayment("it has paid for another job")
                yield tx_id
        except x402.BadPayment as fault:
            detail = {"error": str(fault), "tx_id": tx_id[:66].encode(errors="replace").decode()}
            raise x402.PaymentRequired(network.offer, detail) from None

    def take(self, tx_id: str, job_id: str, generation: str) -> dict[str, str]:
        """Gives the header that tells an x402 client so."""
        details = {"tx_id": tx_id, "job_id": job_id, "asset_id": self.asset, "price": str(self.price)}
        Ledger(self.home).append("payment", generation=generation, details=details)
        receipt = {"success": True, "transaction": tx_id, "network": self.network.offer["network"]}
        return {x402.RESPONSE: x402.to_header(receipt)}
