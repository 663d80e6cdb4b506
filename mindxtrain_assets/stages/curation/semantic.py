"""Near duplicates by meaning: the cosine of Sentence Transformers embeddings, compared exactly."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mindxtrain_assets.core.errors import InputError, first_line

BLOCK_ROWS = 256
_ROUNDING = 1e-5


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return vectors


class Embedder:
    def __init__(self, folder: str, device: str) -> None:
        self.folder, self.device = folder, device

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        try:
            return SentenceTransformer(self.folder, device=self.device, local_files_only=True)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"data.dedupe.semdedup.model: cannot load it: {first_line(error)}\nName a Sentence Transformers model."
            ) from None

    def _pieces(self, text: str) -> list[str]:
        """The model would see only the start of a long text, and take all that start alike for the same."""
        offsets = self.model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        room = min(self.model.max_seq_length or 512, 512) - 8
        starts = [0, *(start for start, _ in offsets["offset_mapping"][room::room])]
        return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]

    def embed(self, rows: list[tuple[str, str]]) -> np.ndarray:
        """One vector for what each row asks, and one for what it answers."""
        pieces = {text: self._pieces(text) for row in rows for text in row}
        flat = list(dict.fromkeys(piece for each in pieces.values() for piece in each))
        vector = dict(zip(flat, _unit(self.model.encode(flat, show_progress_bar=False)), strict=True))
        means = {text: sum((len(piece) + 1) * vector[piece] for piece in each) for text, each in pieces.items()}
        return _unit(np.array([[means[text] for text in row] for row in rows])).astype(np.float16)


def duplicates(vectors_N2D: np.ndarray, threshold: float, device: str = "cpu") -> Iterator[tuple[int, int, float]]:
    """Each row whose two parts both resemble those of an earlier, kept row; that row; and the lesser similarity."""
    kept: list[int] = []
    kept_2KD = torch.empty(2, len(vectors_N2D), vectors_N2D.shape[2], device=device)
    for first in range(0, len(vectors_N2D), BLOCK_ROWS):
        block_2BD = torch.from_numpy(_unit(vectors_N2D[first : first + BLOCK_ROWS])).to(device).transpose(0, 1)
        inner_BB, before = (block_2BD @ block_2BD.mT).amin(0).cpu().numpy(), len(kept)
        best_B, nearest_B = np.full(len(inner_BB), -np.inf), np.zeros(len(inner_BB), int)
        if kept:
            similarity_B, index_B = (block_2BD @ kept_2KD[:, :before].mT).amin(0).max(1)
            best_B, nearest_B = similarity_B.cpu().numpy(), np.array(kept)[index_B.cpu().numpy()]
        for row, inner_B in enumerate(inner_BB):
            if best_B[row] >= threshold - _ROUNDING:
                yield first + row, int(nearest_B[row]), float(best_B[row])
            else:
                kept.append(first + row)
                nearest_B[inner_B > best_B] = first + row
                best_B = np.maximum(best_B, inner_B)
        kept_2KD[:, before : len(kept)] = block_2BD[:, [number - first for number in kept[before:]]]
