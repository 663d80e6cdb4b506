import pytest
import torch
from safetensors.torch import load_file

from mindxtrain_assets.core.errors import StageError
from mindxtrain_assets.stages.quantized_model.quark_io import export_quantized
from tests.support import sets, tiny_model

WEIGHT = "model.layers.0.mlp.up_proj.weight"


def test_the_default_is_fp8_for_each_token_and_channel(first, first_folder):
    weights = load_file(first_folder / "quantized" / "model.safetensors")
    assert (weights[WEIGHT].dtype, weights[f"{WEIGHT}_scale"].numel()) == (torch.float8_e4m3fn, 128)
    report = first["quantized"]
    assert (report["scheme"], report["compared_on"]) == ("ptpc_fp8", "holdout")
    assert report["checkpoint_loss"] != report["quantized_loss"] == pytest.approx(report["checkpoint_loss"], rel=0.02)
    assert (first_folder / "quantized" / "chat_template.jinja").exists()


@pytest.mark.parametrize(
    ("scheme", "changes", "dtype", "width"),
    [
        ("fp8", {"quantize__ptpc": False}, torch.float8_e4m3fn, 64),
        ("mxfp4", {"quantize__scheme": "quark_mxfp4"}, torch.uint8, 32),
        (
            "mxfp4_weight_only",
            {"quantize__scheme": "quark_mxfp4", "quantize__weight_only": True},
            torch.uint8,
            32,
        ),
    ],
)
@pytest.mark.slow
def test_the_recipe_chooses_the_scheme(cli, recipe_file, first, scheme, changes, dtype, width):
    result = cli("run", recipe_file, "--name", scheme, "--until", "quantized_model", "--json", *sets(**changes)).json
    weight = load_file(cli.run_folder(scheme) / "quantized" / "model.safetensors")[WEIGHT]
    assert (result["quantized"]["scheme"], weight.dtype, weight.shape[1]) == (scheme, dtype, width)
    assert result["quantized"]["quantized_loss"] == pytest.approx(first["quantized"]["checkpoint_loss"], rel=0.2)
    assert result["reused"]["checkpoint"]


@pytest.mark.parametrize(("scheme", "dtype"), [("ptpc_fp8", torch.float8_e4m3fn), ("mxfp4", torch.uint8)])
def test_experts_are_quantized_too_or_the_export_is_refused(tmp_path, monkeypatch, scheme, dtype):
    def export(name):
        model = tiny_model("qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32).bfloat16()
        return export_quantized(model, scheme, [], tmp_path / name)

    assert export("whole") > 0.6
    weights = load_file(tmp_path / "whole" / "model.safetensors")
    assert [weights[name].dtype for name in weights if ".experts." in name and name.endswith("weight")] == [dtype] * 24
    monkeypatch.setattr("quark.torch.utils.llm.preprocess_for_quantization", lambda _: None)
    with pytest.raises(StageError, match=r"left .*experts.* unquantized"):
        export("partly")
