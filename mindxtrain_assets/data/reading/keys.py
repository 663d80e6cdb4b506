"""Accounts for every key of a row: it was used, is known to be harmless, or is reported as unused.

An unused key that looks like an answer, a label or a mask stops the run, since training would go wrong without it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mindxtrain_assets.core.secrets import redact
from mindxtrain_assets.data.conversation import BadRow

ANSWER, LABEL, MASK, PROMPT = "an answer", "a label", "a mask", "a part of the prompt"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ANSWERS = _words(
    "answer answers response responses completion completions output outputs reply replies target targets solution "
    "solutions summary translation result correction corrected revision revised edited rewrite ideal expected gold "
    "truth reference assistant chosen rejected preferred accepted"
)
_JUDGEMENTS = _words(
    "label labels score scores rating ratings reward rewards stars grade verdict feedback thumbs vote votes correct "
    "incorrect wrong valid invalid approved success failed passed error good bad desirable undesirable helpful "
    "harmful safe unsafe toxic quality rank preference winner flagged kto"
)
_MASKS = _words("mask masks masked weight weights loss train trainable training learn skip exclude excluded ignore")
_CLASSES = _words("category categories class classes intent sentiment emotion topic topics tag tags polarity y")
_PROMPTS = _words(
    "instruction prompt question query input context passage paragraph document documents article choices options "
    "schema table evidence"
)
_REASONING = _words("reasoning thinking think thought thoughts analysis cot channel")
_PICTURES = _words("image images")
# As the last word of a key: `response_id` is no answer.
_ABOUT = _words(
    "id ids uuid uid time timestamp date at created updated url uri path file count tokens length len ms seconds "
    "latency duration cost price usage details version hash model format language lang license licence source "
    "dump title author"
)
_HARMLESS = _words("metadata meta usage dataset subset split index idx unnamed agent user session origin domain")
# In a table of plain text, one of these may well be the label.
_HARMLESS_IN_A_CHAT = _words(
    "type name status object role temperature top_p top_k seed stream stop n store tool_choice parallel_tool_calls "
    "annotations citations cache_control signature logprobs finish_reason stop_reason system_fingerprint"
)
_LONGEST_CLASS, _MOST_CLASSES = 60, 100


class Unaccounted(BadRow):
    """A row that shows its whole file to be misread. It stops the run."""


@lru_cache(maxsize=4096)
def key_of(written: str) -> str:
    """`Ground Truth`, `groundTruth` and `ground-truth` are all `ground_truth`.

    A sentence keeps its spaces. It may be content, and so is never shown.
    """
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", written.replace("\ufeff", ""))
    return (" " if len(written.split()) > 2 else "_").join(parted.lower().replace("-", " ").split())


def key_names(keys: Iterable[str]) -> str:
    """Lists keys for a reason. That may quote no content, so only what looks like a key is named."""
    return ", ".join([redact(key) for key in keys if _is_nameable(key)][:8])


def _is_nameable(key: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d][\w.]{0,39}", key))


def with_plain_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in mapping.items():
        if plain.get(key := key_of(str(written))) is None:
            plain[key] = value
        elif value is not None and value != plain[key]:
            raise BadRow(f"has the key {key_names([key])} twice, in different spelling; keep one")
    return plain


def is_harmless(key: str, in_text: bool = False) -> bool:
    words = re.split(r"[._: ]+", key)
    return not key or words[-1] in _ABOUT or words[0] in _HARMLESS or (not in_text and key in _HARMLESS_IN_A_CHAT)


def looks_like(key: str, value: Any, in_text: bool = False) -> str | None:
    """What an unused key seems to hold. A class counts beside plain text; beside an answer it is only a remark."""
    words = re.split(r"[._: ]+", key)
    if words[0] in ("metadata", "meta", "usage"):
        return None
    if not _JUDGEMENTS.isdisjoint(words) or (in_text and not _CLASSES.isdisjoint(words)):
        return LABEL if in_text or words[-1] not in _ABOUT else None
    if words[-1] in _ABOUT or words[-1] in ("type", "name"):
        return LABEL if in_text and key in ("type", "name") else None
    for kind, known in ((MASK, _MASKS), (ANSWER, _ANSWERS), (PROMPT, _PROMPTS | _PICTURES)):
        if not known.isdisjoint(words):
            return kind
    is_short = (isinstance(value, int) and abs(value) < _MOST_CLASSES) or (
        isinstance(value, str) and len(value) <= _LONGEST_CLASS
    )
    return LABEL if in_text and is_short and not is_harmless(key, in_text) else None


def is_reasoning(key: str) -> bool:
    """Whether a turn's key holds reasoning. On a row, such a key may be a setting of the request."""
    return key.startswith("messages.") and not _REASONING.isdisjoint(re.split(r"[._ ]+", key))


def is_picture(key: str) -> bool:
    return key in _PICTURES


@dataclass
class Account:
    """What is left over of one row, at any depth."""

    ignored: frozenset[str] = frozenset()
    """The keys of `data.fields.ignore`. They are read as if they were not there."""
    left: dict[str, Any] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    """The optional keys of `data.fields` that name nothing in this row."""

    def open(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        """A copy from which the reader pops each key that it uses."""
        plain = with_plain_keys(mapping)
        return {key: value for key, value in plain.items() if key not in self.ignored} if self.ignored else plain

    def close(self, rest: Mapping[str, Any], within: str = "") -> None:
        for key, value in rest.items():
            if value not in (None, "", [], {}) and f"{within}{key}" not in self.ignored:
                self.left[f"{within}{key}"] = value

    def unused(self, in_text: bool) -> Iterator[str]:
        yield from self.absent
        for key in self.left:
            if not (is_harmless(key, in_text) or ("." in key and is_harmless(key.rpartition(".")[2]))):
                yield redact(key) if _is_nameable(key) else "a key that cannot be shown"
