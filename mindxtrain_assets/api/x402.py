"""Version 2 of the x402 protocol over HTTP: the 402, the client's payment header and the receipt header."""

import base64
import json
from contextlib import suppress
from typing import Any

from fastapi import Request, Response

VERSION, TIMEOUT_SECONDS = 2, 900
REQUIRED, SIGNATURE, RESPONSE = "PAYMENT-REQUIRED", "PAYMENT-SIGNATURE", "PAYMENT-RESPONSE"


class BadPayment(Exception):
    """Why a payment does not buy a job."""


class PaymentRequired(Exception):
    def __init__(self, offer: dict[str, Any], detail: dict[str, Any]) -> None:
        self.offer, self.detail = offer, detail


def offer_of(network: str, asset: str, amount: int, receiver: str, extra: dict[str, Any]) -> dict[str, Any]:
    """`amount` is in the asset's smallest unit."""
    price = {"network": network, "asset": asset, "amount": str(amount), "payTo": receiver}
    return {"scheme": "exact", **price, "maxTimeoutSeconds": TIMEOUT_SECONDS, "extra": extra}


def to_header(value: dict[str, Any]) -> str:
    return base64.b64encode(json.dumps(value).encode()).decode()


def payment_in(header: str, offer: dict[str, Any]) -> dict[str, Any]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        payment = json.loads(base64.b64decode(header))
        if payment["x402Version"] == VERSION and isinstance(payment["payload"], dict):
            if any(payment["accepted"][key] != offer[key] for key in ("scheme", "network", "asset", "amount", "payTo")):
                raise BadPayment("it accepts another offer than this one")
            return dict(payment)
    raise BadPayment(f"{SIGNATURE} holds no payment of x402 version {VERSION}")


def ask_for_payment(request: Request, error: Exception) -> Response:
    assert isinstance(error, PaymentRequired)
    resource = {"url": str(request.url), "description": "One training job", "mimeType": "application/json"}
    asked = {"x402Version": VERSION, "error": error.detail["error"], "resource": resource, "accepts": [error.offer]}
    return Response(json.dumps(asked | {"detail": error.detail}), 402, {REQUIRED: to_header(asked)}, "application/json")
