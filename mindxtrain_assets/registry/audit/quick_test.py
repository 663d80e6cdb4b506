"""Rules out, from the bytes alone, that a row or a file holds a text. Decoding and unescaping take far longer."""

import re
import unicodedata
from collections.abc import Callable

# Printable ASCII that JSON and CSV write as it is, and that no other character is normalized to.
_PLAIN = re.compile(r'[^\x00-\x1f"/;\\`\x7f-\U0010ffff]+')
# The other ways to spell such a character: as an escape, or as one of four letters that match i, k or s in any case.
_ESCAPED = re.compile(rb"u0(?:0[2-7]|13[01]|17f)|u212a")
_LOOK_ALIKES = [letter.encode() for letter in "\u0130\u0131\u017f\u212a"]
_NOT_TEXT = (b"\x1f\x8b", b"PAR1", b"\xff\xfe", b"\xfe\xff")


def quick_test(text: str) -> Callable[[bytes], bool]:
    """The test is false only of bytes that hold `text` in no letter case, escaping or encoding."""
    pieces = [piece.lower().encode() for piece in _PLAIN.findall(unicodedata.normalize("NFC", text))]

    def may_hold(data: bytes) -> bool:
        if data.startswith(_NOT_TEXT) or b"\0" in data:
            return True
        lower = data.lower()
        if all(piece in lower for piece in pieces):
            return True
        return bool(_ESCAPED.search(lower)) or (not data.isascii() and any(each in data for each in _LOOK_ALIKES))

    return may_hold
