"""Holds an answer to a JSON Schema, or to a call of a function, with llguidance."""

import json
from functools import cached_property
from typing import Any

from mindxtrain_assets.core.text import one_line
from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.release.server.protocol import Refusal
from mindxtrain_assets.release.server.request import Function

# As json.dumps spells it. With free whitespace, a small model may write nothing else.
_SPACING = {"x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}}
_NO_PARAMETERS = {"properties": {}, "additionalProperties": False}


def _json_rule(name: str, schema: dict[str, Any]) -> str:
    return f"{name}: %json {json.dumps(schema | _SPACING)}\n"


class Grammars:
    def __init__(self, encoder: ChatEncoder, vocabulary: int) -> None:
        self.encoder, self.vocabulary = encoder, max(vocabulary, len(encoder.tokenizer))

    @cached_property
    def _tokenizer(self) -> Any:
        """Takes up to a second, so the first request that needs it builds it."""
        from llguidance.hf import from_tokenizer

        return from_tokenizer(self.encoder.tokenizer, self.vocabulary, self.encoder.stop_tokens)

    def require(self, param: str) -> None:
        try:
            _ = self._tokenizer
        except ValueError:
            raise Refusal(param, "the bytes of this model's tokens are not known. Leave it out.") from None

    def bytes_of(self, token: int) -> bytes:
        """A token may be a part of a character."""
        if self._tokenizer.is_special_token(token):
            return self.encoder.spelled([token]).encode()
        return bytes(self._tokenizer.decode_bytes([token]))

    def _matcher(self, param: str, lark: str) -> Any:
        from llguidance import LLMatcher

        self.require(param)
        matcher = LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(lark), log_level=0)
        if matcher.is_error():
            raise Refusal(param, f"the schema cannot be enforced: {one_line(matcher.get_error().splitlines()[0])}")
        return matcher

    def for_json(self, schema: dict[str, Any]) -> Any:
        return self._matcher("response_format", _json_rule("start", schema))

    def for_call(self, functions: list[Function], between: str) -> Any:
        """One function's name, then `between`, then its arguments."""
        calls = [f"{json.dumps(each.name + between)} arguments{number}" for number, each in enumerate(functions)]
        rules = [
            _json_rule(f"arguments{number}", {"type": "object"} | (each.parameters or _NO_PARAMETERS))
            for number, each in enumerate(functions)
        ]
        return self._matcher("tools", f"start: {' | '.join(calls)}\n{''.join(rules)}")
