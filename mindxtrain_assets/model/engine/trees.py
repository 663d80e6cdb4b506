"""Runs a Transformers model over prefix trees."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.model.encoding.tree import Sequence, pack
from mindxtrain_assets.model.engine.attention import IMPLEMENTATION, Dense, Layout, Observer, Segments
from mindxtrain_assets.model.engine.balancing import balancing_loss, balancing_weight
from mindxtrain_assets.model.engine.batch import Batch, to_batch
from mindxtrain_assets.model.engine.decoding import KeyCache
from mindxtrain_assets.model.engine.loss import head_of, label_losses, loss_and_gradient
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import Prompt, Reading, answer_tokens, prompt_of
from mindxtrain_assets.model.engine.varlen import Varlen

_LAYOUTS: dict[str, Callable[[Batch, Observer | None], Layout]] = {"tree_dense": Dense, "tree_varlen": Varlen}
KEY_CACHE_BYTES = {"cpu": 1_200_000_000, "cuda": 8_000_000_000}


class TreeRunner:
    def __init__(self, model: Any, execution: Execution) -> None:
        self.model = model
        self.execution = execution
        model.set_attn_implementation(IMPLEMENTATION)

    def _batches(self, sequences: list[Sequence]) -> Iterator[Batch]:
        return (to_batch(tree, self.model.device) for tree in pack(sequences, self.execution.pack_tokens))

    def _trunk(self, tokens_BT: Tensor, positions_BT: Tensor, layout: Layout, **more: bool) -> Any:
        # With a cache, Transformers would let a row see the rows packed before it.
        return self.model.model(input_ids=tokens_BT, position_ids=positions_BT, use_cache=False, layout=layout, **more)

    def _over_tree(self, batch: Batch, observer: Observer | None = None, **more: bool) -> tuple[Tensor, Any]:
        """The hidden states at the labelled positions, and all that the trunk returned."""
        layout = _LAYOUTS.get(self.execution.attention_path, Segments)(batch, observer)
        output = self._trunk(batch.tokens_T[None], batch.depth_T[None], layout, **more)
        return output.last_hidden_state[0, batch.labels.positions_U], output

    def _hidden(self, batch: Batch, observer: Observer | None = None) -> Tensor:
        return self._over_tree(batch, observer)[0]

    def _learn(self, batch: Batch, labels_in_step: float) -> Tensor:
        routers = {"output_router_logits": True} if balancing_weight(self.model) else {}
        (hidden_UD, output), head_VD = self._over_tree(batch, None, **routers), head_of(self.model)
        if not head_VD.requires_grad:
            loss, gradient_UD = loss_and_gradient(hidden_UD, head_VD, batch.labels)
        else:
            dtype, of_head_VD = getattr(torch, self.execution.dtype), torch.zeros_like(head_VD)
            inputs = hidden_UD.detach().to(dtype), head_VD.detach().to(dtype)
            loss, gradient_UD = loss_and_gradient(*inputs, batch.labels, of_head_VD=of_head_VD)
            head_VD.backward(of_head_VD.div_(labels_in_step))
        ends = [(hidden_UD, gradient_UD.to(hidden_UD.dtype).div_(labels_in_step))]
        if routers:
            balancing = balancing_loss(self.model, batch.tree, output.router_logits)
            ends += [(balancing, torch.ones_like(balancing) / labels_in_step)] if balancing.requires_grad else []
            loss += balancing.detach()
        torch.autograd.backward([end for end, _ in ends], [gradient for _, gradient in ends])
        return loss

    def backward(self, sequences: list[Sequence], count: float | None = None) -> Tensor:
        count = count or answer_tokens(sequences)
        return torch.stack([self._learn(batch, count) for batch in self._batches(sequences)]).sum() / count

    def _losses(self, batch: Batch, hidden_UD: Tensor) -> dict[Sequence, float]:
        loss_L = label_losses(hidden_UD, head_of(self.model), batch.labels)
        sums = loss_L.new_zeros(len(batch.tree.sequences)).index_add_(0, batch.labels.sequence_L, loss_L)
        return dict(zip(batch.tree.sequences, sums.tolist(), strict=True))

    @torch.no_grad()
    def score(self, sequences: list[Sequence]) -> dict[Sequence, float]:
        losses: dict[Sequence, float] = {}
        for batch in self._batches(sequences):
            losses |= self._losses(batch, self._hidden(batch))
        return losses

    @torch.no_grad()
    def score_and_answer(self, sequences: list[Sequence], stop: Collection[int], new_tokens: int) -> Reading:
        """One pass over a prompt serves both its references' losses and the start of its answer."""
        by_prompt = defaultdict(list)
        for sequence in sequences:
            by_prompt[prompt_of(sequence)].append(sequence)
        prompts = sorted(by_prompt)
        at_once = self._prompts_at_once(max(map(len, prompts)) + new_tokens)
        reading = Reading({}, {})
        for start in range(0, len(prompts), at_once):
            group = prompts[start : start + at_once]
            cache = KeyCache([len(prompt) for prompt in group], new_tokens, self.model.device)
            hidden_BD = self._prefill(group, [s for prompt in group for s in by_prompt[prompt]], cache, reading)
            reading.answers.update(zip(group, self._decode(hidden_BD, cache, stop, new_tokens), strict=True))
        return reading

    def _prompts_at_once(self, length: int) -> int:
        config = self.model.config
        width = 2 * config.num_key_value_heads * self.model.model.layers[0].self_attn.head_dim
        each = length * width * config.num_hidden_layers * head_of(self.model).element_size()
        return int(min(64, max(1, KEY_CACHE_BYTES[self.model.device.type] // each)))

    def _prefill(self, prompts: list[Prompt], sequences: list[Sequence], cache: KeyCache, into: Reading) -> Tensor:
        rows = {prompt: row for row, prompt in enumerate(prompts)}
        last: dict[int, Tensor] = {}
        for batch in self._batches(sequences):
            places = {
                rows[prompt_of(sequence)]: batch.tokens_T.new_tensor(path[: sequence.answer_start])
                for sequence, path in zip(batch.tree.sequences, batch.tree.paths, strict=True)
            }
            hidden_UD = self._hidden(batch, partial(cache.fill, places))
            into.losses.update(self._losses(batch, hidden_UD))
            for row, path_S in places.items():
                last[row] = hidden_UD[torch.searchsorted(batch.labels.positions_U, path_S[-1])].clone()
        return torch.stack([last[row] for row in range(len(prompts))])

    def _decode(self, hidden_BD: Tensor, cache: KeyCache, stop: Collection[int], most: int) -> list[list[int]]:
        answers: list[list[int]] = [[] for _ in hidden_BD]
        live = answers
        while True:
            token_B = (hidden_BD @ head_of(self.model).T).argmax(-1)
            for answer, token in zip(live, token_B.tolist(), strict=True):
                if not answer or answer[-1] not in stop:
                    answer.append(token)
            going = [row for row, answer in enumerate(live) if answer[-1] not in stop and len(answer) < most]
            if not going:
                return answers
            # Dropping finished rows copies the cache, so it waits until half of them can go.
            if 2 * len(going) <= len(live):
                live, token_B = [live[row] for row in going], token_B[going]
                cache.keep(token_B.new_tensor(going))
            hidden_BD = self._trunk(token_B[:, None], cache.advance()[:, None], cache).last_hidden_state[:, 0]
