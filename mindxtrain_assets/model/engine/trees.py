"""Runs a Transformers model over prefix trees."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mindxtrain_assets.core.prefixes import common_length
from mindxtrain_assets.model.encoding.tree import Sequence, build_tree, in_tree_order, pack
from mindxtrain_assets.model.engine.attention import IMPLEMENTATION, Dense, Layout, Segments
from mindxtrain_assets.model.engine.balancing import balancing_loss, balancing_weight
from mindxtrain_assets.model.engine.batch import Batch, Labels, to_batch
from mindxtrain_assets.model.engine.decoding.attention import CachedLayout
from mindxtrain_assets.model.engine.decoding.decoder import Decoder, Request
from mindxtrain_assets.model.engine.loss import head_of, label_losses, loss_and_gradient
from mindxtrain_assets.model.engine.matmul import library_matmul, weights_by
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import Prompt, Reading, answer_tokens, prompt_of
from mindxtrain_assets.model.engine.varlen import Varlen

_LAYOUTS: dict[str, Callable[[Batch], Layout]] = {"tree_dense": Dense, "tree_varlen": Varlen}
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

    def _over_tree(self, batch: Batch, **more: bool) -> tuple[Tensor, Any]:
        """The hidden states at the labelled positions, and all that the trunk returned."""
        layout = _LAYOUTS.get(self.execution.attention_path, Segments)(batch)
        output = self._trunk(batch.tokens_T[None], batch.depth_T[None], layout, **more)
        return output.last_hidden_state[0, batch.labels.positions_U], output

    def _hidden(self, batch: Batch) -> Tensor:
        return self._over_tree(batch)[0]

    def over_cache(self, layout: CachedLayout) -> Tensor:
        hidden_TD: Tensor = self._trunk(layout.tokens_T[None], layout.depth_T[None], layout).last_hidden_state[0]
        return hidden_TD

    def logits(self, hidden_UD: Tensor) -> Tensor:
        return (hidden_UD @ head_of(self.model).T).float()

    def freeze(self, releases_weights: bool = False, learns: bool = False) -> None:
        """Says that no weight but an adapter's will change, so that it may keep them in a faster form.

        With `releases_weights`, the model's own copies may be freed, after which only this runner can run it.
        `backward` may be called only if it `learns`.
        """

    def _learn(self, batch: Batch, labels_in_step: float) -> Tensor:
        routers = {"output_router_logits": True} if balancing_weight(self.model) else {}
        (hidden_UD, output), head_VD = self._over_tree(batch, **routers), head_of(self.model)
        if not head_VD.requires_grad:
            loss, gradient_UD = loss_and_gradient(hidden_UD, weights_by(library_matmul, head_VD), batch.labels)
        else:
            dtype, of_head_VD = getattr(torch, self.execution.dtype), torch.zeros_like(head_VD)
            head = weights_by(library_matmul, head_VD.detach().to(dtype))
            loss, gradient_UD = loss_and_gradient(hidden_UD.detach().to(dtype), head, batch.labels, of_head_VD)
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

    def backward_toward(self, teacher_UD: Tensor, text: Sequence, count: float) -> Tensor:
        """As `backward`, for the divergence from a teacher's hidden state at each place that predicts a label."""
        batch = to_batch(build_tree([text]), self.model.device)
        return self._learn(replace(batch, labels=replace(batch.labels, teacher_UD=teacher_UD)), count) / count

    def _losses(self, sequences: list[Sequence], hidden_UD: Tensor, labels: Labels) -> dict[Sequence, float]:
        loss_L = label_losses(hidden_UD, self.logits, len(head_of(self.model)), labels)
        sums = loss_L.new_zeros(len(sequences)).index_add_(0, labels.sequence_L, loss_L)
        return dict(zip(sequences, sums.tolist(), strict=True))

    @torch.no_grad()
    def score(self, sequences: list[Sequence]) -> dict[Sequence, float]:
        losses: dict[Sequence, float] = {}
        for batch in self._batches(sequences):
            losses |= self._losses(batch.tree.sequences, self._hidden(batch), batch.labels)
        return losses

    def cache_bytes_per_token(self) -> int:
        config = self.model.config
        width = 2 * config.num_key_value_heads * self.model.model.layers[0].self_attn.head_dim
        return int((width * config.num_hidden_layers + config.hidden_size) * head_of(self.model).element_size())

    @torch.no_grad()
    def score_and_answer(self, sequences: list[Sequence], stop: Collection[int], new_tokens: int) -> Reading:
        """One pass over a prompt serves both its references' losses and its answer, which they help to draft."""
        by_prompt = defaultdict(list)
        for sequence in in_tree_order(sequences):
            by_prompt[prompt_of(sequence)].append(sequence)
        needs = {p: len(p) + new_tokens + answer_tokens(own) for p, own in sorted(by_prompt.items())}
        room = KEY_CACHE_BYTES[self.model.device.type] // self.cache_bytes_per_token()
        capacity = max(*needs.values(), min(room, sum(needs.values())))
        decoder, reading = Decoder(self, capacity, self.execution.pack_tokens), Reading({}, {})
        for group in _fitting_together(needs, capacity):
            references = [sequence for prompt in group for sequence in by_prompt[prompt]]
            reading.losses.update(self._score_into(decoder, references))
            requests = [decoder.add(Request(prompt, new_tokens, stop)) for prompt in group]
            decoder.finish()
            reading.answers.update(zip(group, (request.answer for request in requests), strict=True))
        return reading

    def _score_into(self, decoder: Decoder, sequences: list[Sequence]) -> dict[Sequence, float]:
        hidden_LD = decoder.read([s.tokens[:-1] for s in sequences], [s.answer_start - 1 for s in sequences])
        pairs = [(token, number) for number, sequence in enumerate(sequences) for token in sequence.answer]
        target_L, sequence_L = torch.tensor(pairs, device=hidden_LD.device).T
        labels = Labels(row_L := torch.arange(len(pairs), device=hidden_LD.device), row_L, target_L, sequence_L)
        for sequence in sequences:
            decoder.expect(sequence.tokens, sequence.answer_start)
        return self._losses(sequences, hidden_LD, labels)


def _fitting_together(needs: dict[Prompt, int], capacity: int) -> Iterator[list[Prompt]]:
    """Sorted prompts in groups, each of which the cache holds with its references and answers."""
    group, room = list[Prompt](), capacity
    for prompt, need in needs.items():
        if (room := room - need + (common_length(group[-1], prompt) if group else 0)) < 0:
            yield group
            group, room = [], capacity - need
        group.append(prompt)
    yield group
