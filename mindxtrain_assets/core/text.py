"""Decoding of text files, and short readable figures."""

import json
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from ipaddress import ip_address
from urllib.parse import urlsplit

from mindxtrain_assets.core.errors import InputError


def detect_encoding(head: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, from a byte order mark or from the zero bytes of ASCII text."""
    return json.detect_encoding(head) if head[:4].strip(b"\0") else "utf-8"  # A crash may leave a file's start blank.


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode(detect_encoding(data[:4]))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not valid UTF-8 or UTF-16 text. Save the file as UTF-8.") from None


def is_http_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def suggest(word: str, known: Iterable[str]) -> str:
    """' Did you mean …?', or nothing when no known word is near."""
    near = get_close_matches(word.lower(), list(known), n=1, cutoff=0.6)
    return f" Did you mean {near[0]}?" if near else ""


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def one_line(text: str, most: int = 240) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def figure(value: float | None) -> str:
    return "not measured" if value is None else f"{value:.3f}"


def percentiles(values: Iterable[int]) -> dict[str, int]:
    """By nearest rank. Empty without values."""
    ordered, shares = sorted(values), {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    return {name: ordered[round(share * (len(ordered) - 1))] for name, share in shares.items() if ordered}


def some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    """Text for a terminal: control characters are shown, not obeyed."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")
