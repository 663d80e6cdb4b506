"""`data.fields.redact`: replaces personal numbers and addresses with their kind, by Presidio's recognizers."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any

from mindxtrain_assets.core.extras import require

_LABELS = {"email": "<EMAIL>", "card": "<CARD>", "account": "<ACCOUNT>", "phone": "<PHONE>"}
_MAY_HOLD = re.compile(r"@|(?:\d[\s().-]{0,3}){7}|[A-Z]{2}\d\d")
_NEAR_AN_ACCOUNT = re.compile(r"\b(account|acct|a/c|routing|checking|savings?)(\b|_)", re.IGNORECASE)
_DATE = re.compile(r"\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4}")
_STRUCTURE = ("role", "type", "id", "tool_call_id", "images", "weight", "fork")


@cache
def _recognizers() -> list[tuple[str, Any]]:
    require("redact", "Redaction")
    from presidio_analyzer import predefined_recognizers as known

    class Email(known.EmailRecognizer):
        def validate_result(self, pattern_text: str) -> bool:
            """Presidio's own would download the list of public suffixes."""
            return True

    made = [
        Email(),
        known.CreditCardRecognizer(),
        known.IbanRecognizer(),
        known.UsBankRecognizer(),
        known.PhoneRecognizer(),
    ]
    return list(zip(("email", "card", "account", "account", "phone"), made, strict=True))


@lru_cache(maxsize=1 << 12)  # The calls of a conversation repeat its turns.
def _text(text: str, kinds: tuple[str, ...], key: str) -> str:
    for kind, recognizer in _recognizers() if _MAY_HOLD.search(text) else ():
        found = recognizer.analyze(text, recognizer.supported_entities) if kind in kinds else []
        end = len(text)
        for each in sorted(found, key=lambda each: -each.start):
            # Any 8 to 17 digits match a bank account, so a word before them must say that it is one.
            before = f"{key} {text[max(0, each.start - 40) : each.start]}"
            is_guess = each.entity_type == "US_BANK_NUMBER" and not _NEAR_AN_ACCOUNT.search(before)
            if each.start < end and not is_guess and not (kind == "phone" and _DATE.match(text, each.start)):
                text, end = text[: each.start] + _LABELS[kind] + text[min(each.end, end) :], each.start
    return text


def redacted(value: Any, kinds: Collection[str], key: str = "", in_arguments: bool = False) -> Any:
    """Of a conversation or a part of one, at any depth: tool arguments and results too."""
    if isinstance(value, dict):
        is_inside, kept = in_arguments or key == "arguments", () if in_arguments or key == "arguments" else _STRUCTURE
        return {name: each if name in kept else redacted(each, kinds, name, is_inside) for name, each in value.items()}
    if isinstance(value, list):
        return [redacted(each, kinds, key, in_arguments) for each in value]
    if isinstance(value, str) or type(value) is int:
        return changed if (changed := _text(str(value), tuple(kinds), key)) != str(value) else value
    return value
