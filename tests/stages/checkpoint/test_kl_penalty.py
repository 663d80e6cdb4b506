import pytest
import torch

from mindxtrain_assets.model.encoding.chat import ChatEncoder
from mindxtrain_assets.model.encoding.steps import recent_steps
from mindxtrain_assets.model.encoding.tree import Sequence
from mindxtrain_assets.model.engine.adapter import add_adapter
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.model.engine.runner import make_runner
from mindxtrain_assets.recipe.methods import Lora
from mindxtrain_assets.stages.checkpoint.kl_penalty import KlPenalty
from tests.support import tiny_model


def drifted(execution):
    model = add_adapter(tiny_model(), Lora(kind="lora", r=4), execution)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(0, 0.02)
    return model


def gradient(model):
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])


@pytest.mark.parametrize("path", ["tree_segments", "tree_fused", "tree_native"])
def test_the_gradient_is_that_of_the_divergence_from_the_base_and_not_from_the_parent(model_dir, path):
    execution, encoder = (
        Execution(device="cpu", dtype="float32", attention_path=path, threads=1),
        ChatEncoder(model_dir),
    )
    ours, stock = drifted(execution), drifted(execution)
    penalty = KlPenalty(make_runner(ours, execution), encoder, weight=3, steps=2, seed=0)
    penalty.backward(step=3, scale=1)

    assert penalty.texts[0] != penalty.texts[1]
    assert not set(penalty.texts[1].tokens) & set(encoder.control_tokens)
    tokens = torch.tensor([penalty.texts[1].tokens[:-1]])
    with torch.no_grad():
        base = tiny_model()(tokens).logits[0].log_softmax(-1)
    own = stock(tokens).logits[0].log_softmax(-1)
    (3 * torch.nn.functional.kl_div(own, base, log_target=True, reduction="batchmean")).backward()
    assert (gradient(ours) - gradient(stock)).norm() < 1e-3 * gradient(stock).norm()


def test_recent_rows_get_whole_passes_within_their_share():
    sequences = [Sequence(str(number), (number, 1, 2), 1) for number in range(20)]
    trained = [each.row_id for step in recent_steps(sequences, {"3", "4", "5"}, 8, 2, 0) for each in step]
    assert sorted(trained) == list("334455")
    assert recent_steps(sequences, {"3", "4", "5"}, 2, 2, 0) == recent_steps(sequences, set(), 8, 2, 0) == []


def test_a_large_corpus_does_not_end_in_hundreds_of_passes_over_a_few_rows():
    sequences = [Sequence(str(number), (number, 1, 2), 1) for number in range(1000)]
    assert sum(map(len, recent_steps(sequences, {"3", "4"}, 1000, 2, 0))) == 5 * 2
