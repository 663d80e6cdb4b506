"""Keeps credentials out of logs, metadata and receipts."""

import re

SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|MNEMONIC|KEY|APIKEY)($|_)", re.I)

_SECRET_TEXT = re.compile(
    r"""
      -----BEGIN[A-Z ]{0,30}PRIVATE[ ]KEY-----(?s:.*?)(?:-----END[A-Z ]{0,30}PRIVATE[ ]KEY-----|\Z)
    | \b(?:sk-|hf_|gh[pousr]_|github_pat_|xox[abprs]-|AIza|AKIA)[\w-]{16,}
    | \beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}
    | (?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)
    | (?i:bearer)[ ][\w.~+/=-]{16,}
    | (?i:(?:api|private|secret|access)[_ -]?key|secret|password|token)[\\"']{0,2}[ ]?[:=][ \\"']{0,3}[^\s"'\\,]{8,}
    """,
    re.VERBOSE,
)


def redact(text: str) -> str:
    """Masks what looks like a key, token or password."""
    return _SECRET_TEXT.sub("[redacted]", text)
