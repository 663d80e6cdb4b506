"""Finds credentials, to keep them out of training, logs, metadata and receipts."""

import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|MNEMONIC|KEY|APIKEY)($|_)", re.I)

# Masking too much costs nothing, so this is loose.
_MAY_BE_SECRET = re.compile(
    r"""
      -----BEGIN[A-Z ]{0,30}PRIVATE[ ]KEY(?s:.*?)(?:-----END[A-Z ]{0,30}PRIVATE[ ]KEY[A-Z ]{0,6}-----|\Z)
    | \b(?:sk-|hf_|gh[pousr]_|github_pat_|xox[abprs]-|AIza|AKIA)[\w-]{16,}
    | \beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}
    | (?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)
    | (?i:bearer)[ ][\w.~+/=-]{16,}
    | (?i:(?:api|private|secret|access)[_ -]?key|secret|password|token)[\\"']{0,2}[ ]?[:=][ \\"']{0,3}[^\s"'\\,]{8,}
    """,
    re.VERBOSE,
)

# A row that is set aside is lost to training, so these are strict: code and placeholders do not match.
_IS = r"""[\\"']{0,2}(?: ?[:=]| is:?)[ \\"']{0,4}"""
_RANDOM = r"(?=[\w+/=-]{0,200}\d)(?=[\w+/=-]{0,200}[a-z])(?!0x[0-9a-f]{40}\b|your)[\w+/=.-]{16,}+(?![(\[])"
_PASSWORD = r"""(?=[^\s"']{0,100}\d)(?=[^\s"']{0,100}[a-z])(?![$%])[^\s"'\\,;(){}<>\[\]]{8,}+(?![({\[])"""
# What it is, a word without which the pattern cannot match, and the pattern. The word spares most rows the search.
_SECRETS = [
    (kind, word, re.compile(pattern))
    for kind, word, pattern in (
        ("a private key", "private key", r"-----BEGIN[A-Z ]{0,30}PRIVATE KEY(?s:.{0,200}?)[A-Za-z0-9+/]{32,}"),
        ("a private key", "prv", r"\b[xyz]prv[1-9A-HJ-NP-Za-km-z]{100,}"),
        ("a private key", "priv", rf"(?i)priv(?:ate)?[_ -]?key(?:{_IS}| ){_RANDOM}"),
        ("an API key", "sk-", r"(?<![\w-])sk-(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}"),
        ("an API key", "k_", r"\b(?:[sr]k_(?:live|test)|gsk)_[A-Za-z0-9]{20,}"),
        ("an API key", "hf_", r"\bhf_[A-Za-z0-9]{30,}"),
        ("an API key", "gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
        ("an API key", "pat", r"(?:github_pat_|glpat-)[\w-]{20,}"),
        ("an API key", "xox", r"\bxox[abprs]-\d[\w-]{15,}"),
        ("an API key", "xai-", r"\bxai-[A-Za-z0-9]{40,}"),
        ("an API key", "aiza", r"\bAIza[\w-]{30,}"),
        ("an API key", "akia", r"\bAKIA[A-Z0-9]{16}\b"),
        ("an API key", "key", rf"(?i)(?:api|access|secret)[_ -]?key{_IS}{_RANDOM}"),
        ("an API key", "secret", rf"(?i)secret{_IS}{_RANDOM}"),
        ("an access token", "token", rf"(?i)(?:access ?|auth ?|api ?|_)token{_IS}{_RANDOM}"),
        ("an access token", "bearer ", rf"(?i)bearer {_RANDOM}"),
        ("an access token", "eyj", r"(?<![\w-])eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}"),
        ("a password", "passw", rf"(?i)passw(?:or)?d{_IS}{_PASSWORD}"),
        ("a password", "@", r"(?i)(?<=://)[^\s/:@]{0,200}:(?!pass(?:word)?@|[$<{%*])[^\s/@]{4,200}(?=@)"),
    )
]
_WORD = re.compile(r"\b[A-Za-z]{3,8}\b")
_MANY_WORDS = re.compile(r"""\b[A-Za-z]{3,8}+(?:[\s,"'\\\d.)-]{1,12}+[A-Za-z]{3,8}+\b){11,}+""")
_LETTERS = bytes(code if chr(code).isascii() and chr(code).isalpha() else 32 for code in range(256)).lower()
_SHORTEST_VALUE = 8
_SHORTEST_MNEMONIC, _FEWEST_DISTINCT = 12, 8


@cache
def _bip39() -> tuple[Any, frozenset[bytes]]:
    from mnemonic import Mnemonic

    english = Mnemonic("english")
    return english, frozenset(word.encode() for word in english.wordlist)


def _mnemonics(text: str) -> Iterator[tuple[int, int]]:
    """The checksum is not required, because Algorand has another, and a phrase with a typo is as secret."""
    english, known = _bip39()
    text = text.replace("\\n", "  ")
    # This is quicker than the pattern, and rules out nearly all text.
    marks = bytes(map(known.__contains__, text.encode(errors="replace").translate(_LETTERS).split()))
    for match in _MANY_WORDS.finditer(text) if b"\1" * _SHORTEST_MNEMONIC in marks else ():
        for is_known, found in groupby(_WORD.finditer(text, *match.span()), lambda w: w[0].lower().encode() in known):
            if is_known and len(run := list(found)) >= _SHORTEST_MNEMONIC:
                words = [word.group().lower() for word in run]
                phrases = (" ".join(words[at : at + size]) for at in (0, 1) for size in (12, 24))
                if len(set(words)) >= _FEWEST_DISTINCT or (len(set(words)) > 1 and any(map(english.check, phrases))):
                    yield run[0].start(), run[-1].end()


def _found(text: str) -> Iterator[tuple[str, int, int]]:
    lower = text.lower()
    for kind, word, pattern in _SECRETS:
        if word in lower:
            yield from ((kind, *match.span()) for match in pattern.finditer(text))
    yield from (("a mnemonic", start, end) for start, end in _mnemonics(text))


def secret_in(text: str) -> str | None:
    """What kind of secret the text holds, such as "an API key"."""
    return next((kind for kind, _, _ in _found(text)), None)


def redact(text: str) -> str:
    """Masks what looks like a key, token, password or mnemonic."""
    text, parts, done = _MAY_BE_SECRET.sub("[redacted]", text), [], 0
    for start, end in sorted((start, end) for _, start, end in _found(text)):
        parts += [text[done:start], "[redacted]"] if start >= done else []
        done = max(done, end)
    return "".join(parts) + text[done:]


def redact_output(text: str) -> str:
    """For what another program printed, which may also repeat a secret variable that it inherited."""
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and len(value) >= _SHORTEST_VALUE:
            text = text.replace(value, "[redacted]")
    return redact(text)
