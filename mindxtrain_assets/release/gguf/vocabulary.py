"""A tokenizer as llama.cpp takes it: tokens, merges, and the name of one of the splitters that it has built in."""

import json
from collections.abc import Iterator
from typing import Any

from gguf import GGUFWriter, TokenType

from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.release.gguf import Unconvertible

_ENDINGS, _SPACES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?", r"+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPLITTERS = {
    "gpt-2": ("words",),
    "smollm": ("digits", "words"),
    "llama-bpe": (_ENDINGS + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]" + _SPACES, "bytes"),
    "qwen2": (_ENDINGS + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]" + _SPACES, "bytes"),
    "qwen35": (_ENDINGS + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]" + _SPACES, "bytes"),
}
"""The steps of the pre-tokenizer that each of llama.cpp's stands for."""


def _steps(splitter: dict[str, Any] | None) -> Iterator[str]:
    match splitter:
        case {"type": "Sequence", "pretokenizers": inner}:
            yield from (step for each in inner for step in _steps(each))
        case {"type": "ByteLevel", "add_prefix_space": False, "use_regex": uses_regex}:
            yield "words" if uses_regex else "bytes"
        case {"type": "Digits", "individual_digits": True}:
            yield "digits"
        case {"type": "Split", "behavior": "Isolated", "invert": False, "pattern": {"Regex": pattern}}:
            yield pattern
        case _:
            yield "unknown"


class Vocabulary:
    """Raises where llama.cpp would split text otherwise. `size` counts the model's rows, which may be more."""

    def __init__(self, encoder: ChatEncoder, size: int) -> None:
        self.encoder, self.size = encoder, size
        backend = getattr(encoder.tokenizer, "backend_tokenizer", None)
        described = json.loads(backend.to_str()) if backend else {"model": {"type": None}}
        self.model = described["model"]
        if self.model["type"] != "BPE":
            raise Unconvertible("its tokenizer is no byte-pair encoding")
        steps = tuple(_steps(described["pre_tokenizer"]))
        self.splitter = next((name for name, known in SPLITTERS.items() if known == steps), None)
        if not (self.splitter or self.model["byte_fallback"]):
            raise Unconvertible("its tokenizer splits text in a way that llama.cpp does not have")
        if len(encoder.tokenizer) > size:
            raise Unconvertible(f"its tokenizer has more than the model's {size} tokens")

    def _tokens(self) -> Iterator[tuple[str, TokenType]]:
        tokenizer = self.encoder.tokenizer
        texts, added = {index: text for text, index in tokenizer.get_vocab().items()}, tokenizer.added_tokens_decoder
        as_bytes = set() if self.splitter else {f"<0x{byte:02X}>" for byte in range(256)}
        for index in range(self.size):
            if index not in texts:
                yield f"[PAD{index}]", TokenType.UNUSED
            elif index in added:
                yield texts[index], TokenType.CONTROL if added[index].special else TokenType.USER_DEFINED
            else:
                yield texts[index], TokenType.BYTE if texts[index] in as_bytes else TokenType.NORMAL

    def _write_merges(self, writer: GGUFWriter, texts: tuple[str, ...]) -> None:
        tokenizer, merges = self.encoder.tokenizer, self.model["merges"]
        writer.add_tokenizer_model("gpt2" if self.splitter else "llama")
        writer.add_tokenizer_pre(self.splitter or "default")
        if self.splitter:
            return writer.add_token_merges([" ".join(pair) for pair in merges])
        # SentencePiece joins the pair whose result has the highest score.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_token_scores([-float(ranks.get(text, len(merges))) for text in texts])
        end = tokenizer.convert_ids_to_tokens(self.encoder.end_token)
        writer.add_add_space_prefix(tokenizer.tokenize(f"{end}a")[1].startswith("▁"))

    def write(self, writer: GGUFWriter) -> None:
        encoder, tokenizer = self.encoder, self.encoder.tokenizer
        texts, kinds = zip(*self._tokens(), strict=True)
        writer.add_token_list(texts)
        writer.add_token_types(list(map(int, kinds)))
        self._write_merges(writer, texts)
        others = [token for token in encoder.stop_tokens if token != encoder.end_token]
        named = {"bos": tokenizer.bos_token_id, "unknown": tokenizer.unk_token_id, "eos": encoder.end_token}
        for name, token in (named | dict(zip(("eot", "eom"), others, strict=False))).items():
            if token is not None:
                writer.add_uint32(f"tokenizer.ggml.{name}_token_id", token)
        writer.add_array("tokenizer.ggml.eos_token_ids", encoder.stop_tokens)  # ollama reads it.
        # Training puts nothing before what the chat template writes.
        first = encoder.prompt_tokens([{"role": "user", "content": "a"}])[:1]
        writer.add_add_bos_token(first == [tokenizer.bos_token_id] == tokenizer("")["input_ids"][:1])
        writer.add_add_eos_token(False)
        writer.add_chat_template(tokenizer.get_chat_template())
