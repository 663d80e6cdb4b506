"""The key cache for answering many prompts at once, filled while their tree is scored."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class KeyCache:
    """Prompts are aligned at their ends, so each step writes one column. Space is allocated once."""

    def __init__(self, prompt_lengths: list[int], new_tokens: int, device: torch.device) -> None:
        self.prompt_end = self.end = max(prompt_lengths)
        self.size = self.end + new_tokens
        self.start_B = torch.tensor([self.end - length for length in prompt_lengths], device=device)
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}

    def fill(self, prompts: dict[int, Tensor], layer: int, k_1GTE: Tensor, v_1GTE: Tensor) -> None:
        """Copies from a tree. `prompts` maps a row of the cache to its prompt's places in that tree."""
        if layer not in self.layers:
            shape = (len(self.start_B), k_1GTE.shape[1], self.size, k_1GTE.shape[3])
            self.layers[layer] = (k_1GTE.new_zeros(shape), v_1GTE.new_zeros(shape))
        for cache_BGSE, new_1GTE in zip(self.layers[layer], (k_1GTE, v_1GTE), strict=True):
            for row, places in prompts.items():
                cache_BGSE[row, :, self.prompt_end - len(places) : self.prompt_end] = new_1GTE[0, :, places]

    def advance(self) -> Tensor:
        """Opens the next column and returns each row's position in it."""
        self.end += 1
        return self.end - 1 - self.start_B

    def keep(self, rows: Tensor) -> None:
        self.start_B = self.start_B[rows]
        for layer, (k_BGSE, v_BGSE) in self.layers.items():
            self.layers[layer] = (k_BGSE[rows], v_BGSE[rows])

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, window: int | None, **options: Any) -> Tensor:
        k_BGSE, v_BGSE = self.layers[layer]
        k_BGSE[:, :, self.end - 1], v_BGSE[:, :, self.end - 1] = k[:, :, 0], v[:, :, 0]
        seen = slice(max(0, self.end - (window or self.end)), self.end)
        mask_BS = torch.arange(seen.start, seen.stop, device=q.device) >= self.start_B[:, None]
        # The query heads of one key head ride along as its queries, so no key is repeated.
        rows, heads, _, size = q.shape
        grouped = q.reshape(rows, k.shape[1], -1, size)
        out = scaled_dot_product_attention(
            grouped, k_BGSE[:, :, seen], v_BGSE[:, :, seen], mask_BS[:, None, None], **options
        )
        return out.reshape(rows, 1, heads, size)
