"""The decoder gives each request the tokens that plain generation gives it."""

import copy
from functools import cache
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.decoding.decoder import Decoder, Request
from mindxtrain_assets.model.engine.decoding.prefix_cache import PrefixCache
from mindxtrain_assets.model.engine.native.kernels import RoundedWeights, int16_matmul
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.selftest.tiny import ARCHITECTURES
from tests.support import tiny_model

PATHS = ["tree_native", "tree_fused", "tree_segments"]
STEM = list(range(3, 70))
PROMPTS = [[*STEM, 80, 81], [*STEM, 80, 90, 91], STEM[:20], [7], [*STEM, 80, 81], [9, 8] * 40]
MODELS = {"llama": {}, "mistral": {"sliding_window": 9}, "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2}}


@cache
def plain(name):
    return tiny_model(name, **MODELS[name]).eval()


def runner_on(path, name="llama"):
    return make_runner(copy.deepcopy(plain(name)), Execution(attention_path=path))


def sampler(seed):
    generator = torch.Generator().manual_seed(seed)
    return lambda logits: int(torch.multinomial((4 * logits).softmax(-1), 1, generator=generator))


@cache
@torch.no_grad()
def expected(name, prompt, most, seed=None):
    """Stock Transformers, with no cache."""
    tokens, choose = list(prompt), (lambda logits: int(logits.argmax())) if seed is None else sampler(seed)
    for _ in range(most):
        tokens.append(choose(plain(name)(torch.tensor([tokens]), use_cache=False).logits[0, -1]))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(("capacity", "step_tokens"), [(2000, 512), (110, 24)], ids=["roomy", "cramped"])
@pytest.mark.parametrize(
    ("path", "name"), [*((path, name) for path in PATHS for name in ("llama", "mistral")), (PATHS[2], "qwen3_moe")]
)
def test_requests_that_join_at_any_step_get_the_plain_answers(path, name, capacity, step_tokens):
    decoder, requests = Decoder(runner_on(path, name), capacity, step_tokens), []
    for number, prompt in enumerate(PROMPTS):
        seed = number if number % 2 else None
        right = expected(name, tuple(prompt), 20, seed)
        decoder.expect([*prompt, *right[:9], 5, *right[10:]], len(prompt))  # A draft that is wrong in the middle.
        requests.append((decoder.add(Request(prompt, 20, choose=seed and sampler(seed))), right))
        decoder.step()
    decoder.finish()
    assert [request.answer for request, _ in requests] == [right for _, right in requests]


def test_a_shared_prefix_is_computed_once_and_right_drafts_save_steps():
    decoder = Decoder(runner_on("tree_native"), 2000, 512, speculates=False)
    for prompt in PROMPTS[:3]:
        decoder.add(Request(prompt, 1))
    decoder.finish()
    assert decoder.computed_tokens == len(STEM) + 4

    decoder, right = Decoder(runner_on("tree_native"), 2000, 512), expected("llama", tuple(PROMPTS[0]), 20)
    decoder.expect(PROMPTS[0] + right, len(PROMPTS[0]))
    request, steps = decoder.add(Request(PROMPTS[0], 20)), 0
    while decoder.requests:
        steps += bool(decoder.step())
    assert request.answer == right and steps <= 6


def test_an_answer_ends_at_its_stop_token_even_inside_an_accepted_draft():
    decoder, right = Decoder(runner_on("tree_native"), 2000, 512), expected("llama", tuple(PROMPTS[0]), 20)
    decoder.expect(PROMPTS[0] + right, len(PROMPTS[0]))
    request = decoder.add(Request(PROMPTS[0], 20, stop={right[2]}))
    decoder.finish()
    assert request.answer == right[: right.index(right[2]) + 1]


def test_a_step_that_fails_leaves_no_empty_slot_in_the_cache(monkeypatch):
    decoder = Decoder(runner := runner_on("tree_native"), 2000, 512)
    request = decoder.add(Request(PROMPTS[0], 20))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(runner, "over_cache", lambda _: 1 / 0)
        decoder.step()
    decoder.finish()
    assert request.answer == expected("llama", tuple(PROMPTS[0]), 20)
    with pytest.raises(ValueError, match="must fit"):
        decoder.add(Request(PROMPTS[0], 2000))


@settings(max_examples=60)
@given(st.lists(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=3), max_size=12))
def test_a_slot_always_holds_the_prefix_that_it_is_given_for(steps):
    prefixes, held = PrefixCache(18), {}
    for paths in steps:
        laid, new = prefixes.extend(paths, 7)
        for count, slots in new.runs:
            path = paths[next(at for at, each in enumerate(laid) if each is slots)]
            held |= {slots[depth]: path[: depth + 1] for depth in range(len(slots) - count, len(slots))}
        assert len(new.tokens) == 7 or list(map(len, laid)) == list(map(len, paths))
        for path, slots in zip(paths, laid, strict=True):
            assert [held[slot] for slot in slots] == [path[: depth + 1] for depth in range(len(slots))]


def test_scores_and_answers_do_not_depend_on_the_room_in_the_cache(monkeypatch):
    sequences = [Sequence(str(n), (*prompt, 100 + n, 2), len(prompt)) for n, prompt in enumerate(PROMPTS)]
    roomy = runner_on("tree_native").score_and_answer(sequences, [2], 12)
    monkeypatch.setattr("mindxtrain_assets.model.engine.trees.KEY_CACHE_BYTES", {"cpu": 1})
    cramped = runner_on("tree_native").score_and_answer(sequences, [2], 12)
    assert cramped.answers == roomy.answers and cramped.losses == pytest.approx(roomy.losses, rel=1e-5)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(1, 128, 128), (7, 203, 601), (50, 600, 1300)])
def test_weights_that_are_rounded_once_give_the_same_product(rows, columns, depth):
    left, weight, onto = torch.randn(rows, depth), torch.randn(columns, depth), torch.randn(rows, columns)
    found = RoundedWeights(weight)(left, onto.clone(), add=True)
    assert torch.equal(found, int16_matmul(left, weight.T, onto.clone(), add=True))
    assert torch.allclose(found, onto + left @ weight.T, atol=0.1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_frozen_runner_scores_as_before_without_the_model_s_weights(dtype):
    model = tiny_model(hidden_size=128, head_dim=32, intermediate_size=256).eval()
    rows = [Sequence("a", (*STEM, 80, 81, 2), len(STEM))]
    exact = make_runner(copy.deepcopy(model), Execution(attention_path="isolated")).score(rows)
    execution = Execution(attention_path="tree_native", int16_matmul=True, dtype=dtype)
    (runner := make_runner(model.to(getattr(torch, dtype)), execution)).freeze(releases_weights=True)
    held = model.model.layers[0].mlp.down_proj.weight.untyped_storage().nbytes()
    assert (held == 0) == (dtype == "float32")
    tolerance = 1e-3 if dtype == "float32" else 2e-2
    assert runner.score_and_answer(rows, [2], 2).losses == pytest.approx(exact, rel=tolerance)


@pytest.mark.parametrize(("model_type", "batches"), [("qwen3_5_moe_text", [6]), ("lfm2", [2, 2, 2])])
def test_isolated_rows_are_answered_together_as_they_are_alone(model_type, batches):
    layers = ARCHITECTURES.get(model_type, {"layer_types": ["conv", "full_attention"]})
    runner = make_runner(tiny_model(model_type, **layers).eval(), Execution(attention_path="isolated"))
    rows = [Sequence(str(n), (*range(9 + n, 12 + n + n % 3), 2), 3 + n % 3) for n in range(6)]
    stop = list(range(30))
    alone = {p: a for row in rows for p, a in runner.score_and_answer([row], stop, 12).answers.items()}
    with mock.patch.object(runner.model, "generate", wraps=runner.model.generate) as generate:
        assert runner.score_and_answer(rows, stop, 12).answers == alone
    assert [len(call.kwargs["input_ids"]) for call in generate.call_args_list] == batches
    assert len(set(map(len, alone.values()))) > 1
