"""A checkpoint as one GGUF file, which llama.cpp and ollama load."""

from typing import Literal

from mindxtrain_assets.core.errors import MindxtrainError

GgufType = Literal["f16", "bf16", "f32", "q8_0"]


class Unconvertible(MindxtrainError):
    """GGUF cannot hold this model, or llama.cpp would run it otherwise."""

    def __init__(self, why: str) -> None:
        super().__init__(f"refused: there is no GGUF of this model, as {why}. Serve it with --to local or vllm.", 2)
