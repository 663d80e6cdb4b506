"""Prefix trees give what unpacked rows give."""

import copy
import platform
from functools import cache, partial
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.adapter import add_adapter
from mindxtrain_assets.model.engine.architectures import TREE_SAFE, Traits, traits_of
from mindxtrain_assets.model.engine.native.build import load_kernels
from mindxtrain_assets.model.engine.native.kernels import int16_matmul, native_matmul
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.model.engine.varlen import why_varlen_fails
from mindxtrain_assets.recipe.methods import Lora
from tests.model.engine.varlen_stand_in import varlen_attn
from tests.strategies import forests
from tests.support import tiny_config, tiny_model

SLIDING = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
MODELS = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}),
    "mistral": ("mistral", {"sliding_window": 5}),
    "qwen2": ("qwen2", SLIDING),
    "qwen3": ("qwen3", SLIDING | {"head_dim": 32}),
}
TREE_PATHS = ["tree_native", "tree_fused", "tree_segments", "tree_dense", "tree_varlen"]
ROWS = [
    Sequence("a", (5, 6, 7, 8, 9, 10, 2), 4),
    Sequence("b", (5, 6, 7, 8, 11, 2), 4),
    Sequence("c", (5, 6, 12, 13, 14, 15, 16, 17, 18, 2), 8),
]


@pytest.fixture(autouse=True)
def gpu_kernel_on_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", varlen_attn)


@cache
def adapted(name, checkpointing=False, **lora):
    """Every weight is random: a zero B factor, bias or unit norm would hide a wrong term."""
    model_type, changes = MODELS[name]
    model = add_adapter(
        tiny_model(model_type, **changes),
        Lora(kind="lora", r=4, **lora),
        Execution(gradient_checkpointing=checkpointing),
    )
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if "lora_B" in key or parameter.dim() == 1:
                parameter.add_(0.05 * torch.randn_like(parameter))
    return model.train()


def gradients(model):
    found = torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])
    model.zero_grad()
    return found


def unpacked(model, sequences):
    """Stock Transformers, a row at a time, with its own label shifting and loss."""
    model.get_base_model().set_attn_implementation("eager")
    total, count = 0, sum(sequence.answer_length for sequence in sequences)
    for sequence in sequences:
        tokens = torch.tensor([sequence.tokens])
        labels = tokens.masked_fill(torch.arange(tokens.shape[1]) < sequence.answer_start, -100)
        loss = model(input_ids=tokens, labels=labels, use_cache=False).loss * sequence.answer_length / count
        loss.backward()
        total += loss.item()
    return total, gradients(model)


def assert_same_as_unpacked(model, sequences, execution):
    loss, expected = unpacked(model, sequences)
    assert make_runner(model, execution).backward(sequences).item() == pytest.approx(loss, rel=1e-5)
    assert (gradients(model) - expected).norm() <= 2e-5 * expected.norm()


def test_every_architecture_called_safe_is_tested_here():
    assert set(TREE_SAFE) == {model_type for model_type, _ in MODELS.values()} | {"qwen3_moe"}


def test_a_mixture_of_experts_keeps_packed_rows_apart():
    model = tiny_model(
        "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=16, router_aux_loss_coef=0.0
    )
    assert not traits_of(model.config).can_fuse
    model = add_adapter(model, Lora(kind="lora", r=4, target_modules=("q_proj", "v_proj")), Execution())
    assert_same_as_unpacked(model, ROWS, Execution(attention_path="tree_segments"))


@pytest.mark.parametrize("path", TREE_PATHS)
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(sequences=forests(), pack_tokens=st.sampled_from([8, 1024]))
def test_float32_gradients_equal_those_of_unpacked_rows(name, path, sequences, pack_tokens):
    assert_same_as_unpacked(adapted(name), sequences, Execution(attention_path=path, pack_tokens=pack_tokens))


@pytest.mark.parametrize("name", MODELS)
def test_the_native_matmul_changes_no_gradient(name):
    assert_same_as_unpacked(adapted(name), ROWS, Execution(attention_path="tree_native", native_matmul=True))


@given(st.integers(1, 40), st.integers(1, 700), st.integers(1, 450), st.booleans(), st.booleans())
def test_the_native_matmul_on_any_shape_stays_inside_its_slice(rows, depth, columns, transposed, add):
    left, whole = torch.randn(rows, depth + 3)[:, 3:], torch.randn(rows + 1, columns + 2)
    right = torch.randn(columns, depth).T if transposed else torch.randn(depth, columns)
    expected = whole.clone()
    expected[:-1, 1:-1] = left @ right + add * whole[:-1, 1:-1]
    native_matmul(left, right, whole[:-1, 1:-1], add)
    assert torch.allclose(whole, expected, atol=1e-3)


@given(st.integers(1, 40), st.integers(128, 1300), st.integers(128, 450), st.booleans(), st.booleans())
def test_the_int16_matmul_is_finer_than_bfloat16_on_any_shape(rows, depth, columns, transposed, add):
    left = torch.randn(rows, depth + 3)[:, 3:] * torch.logspace(-8, 8, rows)[:, None]
    right = torch.randn(columns, depth).T if transposed else torch.randn(depth, columns)
    whole = torch.randn(rows + 1, columns + 2)
    whole[:-1] *= left[:, :1]
    before, exact = whole.clone(), left @ right
    int16_matmul(left, right, whole[:-1, 1:-1], add)
    assert whole[-1].equal(before[-1]) and whole[:, [0, -1]].equal(before[:, [0, -1]])
    error = (whole - add * before)[:-1, 1:-1] - exact
    assert (error.norm(dim=1) < (left.bfloat16().float() @ right.bfloat16().float() - exact).norm(dim=1) / 4).all()


def test_the_int16_matmul_cannot_overflow_and_keeps_rows_apart():
    left, right = torch.ones(6, 576), torch.ones(576, 128)
    left[1], left[2], left[3, 0], left[4, 1:], left[5] = -3, 0, torch.nan, 0, 1e-30
    product = int16_matmul(left, right)
    assert product[[0, 1, 2, 4, 5], 0].tolist() == pytest.approx([576, -1728, 0, 1, 0], rel=2e-3)
    assert product[3].isnan().all() and product[:1].equal(int16_matmul(left[:1], right))


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3"])
@settings(max_examples=10)
@given(sequences=forests())
def test_int16_gradients_are_close_to_those_of_unpacked_rows(name, sequences):
    model, execution = adapted(name), Execution(attention_path="tree_native", int16_matmul=True)
    loss, expected = unpacked(model, sequences)
    with mock.patch("mindxtrain_assets.model.engine.native.kernels.INT16_FROM", 32):
        assert make_runner(model, execution).backward(sequences).item() == pytest.approx(loss, rel=1e-3)
    assert 0 < (gradients(model) - expected).norm() / expected.norm() - 1e-5 < 2e-3


@pytest.mark.parametrize("name", ["llama with biases", "qwen3"])
def test_weights_that_are_rounded_once_and_released_give_the_same_gradients(name, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.model.engine.native.kernels.INT16_FROM", 32)
    execution, found = Execution(attention_path="tree_native", int16_matmul=True), []
    for is_frozen in (False, True):
        runner = make_runner(model := copy.deepcopy(adapted(name)), execution)
        model.zero_grad()
        if is_frozen:
            runner.freeze(releases_weights=True, learns=True)
            assert not runner.layers[0].down.weight_OI.untyped_storage().nbytes()
        found.append((runner.backward(ROWS), gradients(model)))
    assert all(map(torch.equal, *found))


@pytest.mark.parametrize("path", [*TREE_PATHS, "isolated"])
def test_checkpointing_changes_no_gradient(path):
    execution = Execution(attention_path=path, gradient_checkpointing=True)
    assert_same_as_unpacked(adapted("qwen3", checkpointing=True), ROWS, execution)


@pytest.mark.parametrize("path", TREE_PATHS)
def test_rows_longer_than_a_block_or_chunk(path, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.model.engine.loss.CHUNK_VALUES", 1)
    tokens = torch.randint(3, 600, (900,), generator=torch.Generator().manual_seed(0)).tolist()
    rows = [Sequence("a", tuple(tokens[:600]), 10), Sequence("b", (*tokens[:300], *tokens[600:]), 290)]
    assert_same_as_unpacked(adapted("qwen2"), rows, Execution(attention_path=path))


@pytest.mark.parametrize("path", TREE_PATHS)
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(sequences=forests())
def test_scores_and_answers_equal_those_of_stock_generation(name, path, sequences):
    model, stop = adapted(name).eval(), range(0, 640, 5)
    model.get_base_model().set_attn_implementation("eager")
    expected = make_runner(model, Execution(attention_path="isolated")).score_and_answer(sequences, stop, 8)
    found = make_runner(model, Execution(attention_path=path, pack_tokens=16)).score_and_answer(sequences, stop, 8)
    model.train()
    assert found.answers == expected.answers
    assert found.losses == pytest.approx(expected.losses, rel=1e-4)


@pytest.mark.parametrize("path", TREE_PATHS)
def test_changing_one_row_of_a_pack_leaves_the_others_alone(path):
    runner = make_runner(adapted("llama"), Execution(attention_path=path))
    changed = Sequence("a", (5, 6, 7, 8, 3, 4, 2), 4)
    before, after = runner.score(ROWS), runner.score([changed, *ROWS[1:]])
    assert [after[row] for row in ROWS[1:]] == pytest.approx([before[row] for row in ROWS[1:]], rel=1e-6)
    assert after[changed] != pytest.approx(before[ROWS[0]])


@pytest.mark.parametrize("path", ["tree_native", "tree_fused"])
@pytest.mark.parametrize("name", MODELS)
def test_bfloat16_gradients_are_near_float32_ones(name, path):
    _, expected = unpacked(adapted(name), ROWS)
    rough = copy.deepcopy(adapted(name))
    for parameter in rough.parameters():
        parameter.data = parameter.data.to(torch.float32 if parameter.requires_grad else torch.bfloat16)
    make_runner(rough, Execution(attention_path=path, dtype="bfloat16")).backward(ROWS)
    assert (gradients(rough) - expected).norm() < 0.06 * expected.norm()


@pytest.mark.parametrize("path", ["tree_native", "tree_fused"])
def test_adapters_on_only_some_layers(path):
    model = adapted("llama", target_modules=("q_proj", "v_proj", "layers.1.mlp.up_proj"))
    assert_same_as_unpacked(model, ROWS, Execution(attention_path=path))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86 ones")
@pytest.mark.parametrize("target", ["-march=x86-64", "-march=x86-64-v3"])
def test_the_kernels_of_narrower_cpus(target, monkeypatch):
    monkeypatch.setattr("mindxtrain_assets.model.engine.native.kernels.load_kernels", partial(load_kernels, target))
    rows = [Sequence(str(n), (*range(3, 90), *range(100 * n, 100 * n + 33)), 80) for n in (1, 2, 3)]
    for name in ("llama", "qwen3"):
        assert_same_as_unpacked(adapted(name), rows, Execution(attention_path="tree_native", native_matmul=True))
    left, right = torch.randn(9, 601), torch.randn(601, 130)
    assert torch.allclose(int16_matmul(left, right), left @ right, atol=0.05)


def test_a_gpu_kernel_that_masks_otherwise_is_found_out(monkeypatch):
    assert why_varlen_fails("cpu", 16) is None
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", partial(varlen_attn, from_the_start=True))
    assert "differ" in why_varlen_fails("cpu", 16)


def test_architectures_that_could_mix_rows_are_named():
    assert traits_of(tiny_config("qwen3")) == Traits(can_fuse=True, head_size=16)
    assert traits_of(tiny_config(hidden_act="gelu")) == Traits(can_fuse=False, head_size=16)
    assert "qwen3_next" in traits_of(tiny_config("qwen3_next")).unsafe_for_trees
    dynamic = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    assert "rotary" in traits_of(tiny_config(rope_parameters=dynamic)).unsafe_for_trees
