"""What shows of the GPU lane without a GPU."""

import sys
from types import SimpleNamespace

import pytest
import torch

from mindxtrain_assets.core.machine import this_machine
from mindxtrain_assets.model.engine.architectures import Traits
from mindxtrain_assets.model.engine.choices import open_choices, unmeasured_plan
from mindxtrain_assets.model.engine.plan import Execution
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.stages.checkpoint import process_group, resume
from mindxtrain_assets.stages.checkpoint.process_group import ProcessGroup

MI300X = {"gpus": ("MI300X",) * 8, "gpu_arch": "gfx942", "rocm_version": "7.2"}


def test_each_rank_trains_on_its_own_gpu(tmp_path, monkeypatch):
    from accelerate import PartialState
    from transformers import TrainingArguments

    from mindxtrain_assets.stages.checkpoint.setup import _placed_on

    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    arguments = _placed_on("cuda:5", TrainingArguments, output_dir=str(tmp_path))
    assert {torch.device(current[-1]), arguments.device, PartialState().device} == {torch.device("cuda:5")}
    assert arguments.n_gpu == 1


def test_ranks_outwait_the_save_of_a_large_model(monkeypatch):
    asked = {}
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "1")
    joined = SimpleNamespace(init_process_group=lambda _, **more: asked.update(more), get_rank=int, get_world_size=int)
    monkeypatch.setattr(process_group, "dist", joined)
    process_group.join(on_cpu=True)
    assert asked["timeout"].total_seconds() > 3600


def test_gradients_are_averaged_in_few_messages(monkeypatch):
    sizes = []
    monkeypatch.setattr(process_group.dist, "all_reduce", lambda tensor: sizes.append(tensor.mul_(3).numel()))
    monkeypatch.setattr(process_group, "BUCKET_BYTES", 4 * 600)
    gradients = [torch.full((2, 3), float(number)) for number in range(150)]
    ProcessGroup(size=2).mean_of_each(gradients)
    assert sizes == [600, 300] and [each.unique().item() for each in gradients] == [1.5 * n for n in range(150)]


@pytest.mark.parametrize(("save_seconds", "saved_after"), [(1, [2, 4, 6, 8]), (300, [2, 102])])
def test_costly_saves_come_less_often(tmp_path, monkeypatch, save_seconds, saved_after):
    clock, saves = SimpleNamespace(now=0), []
    monkeypatch.setattr(resume, "time", SimpleNamespace(monotonic=lambda: clock.now))
    callback, arguments = (
        resume.ResumeCallback(tmp_path / "kept", 120, ProcessGroup()),
        SimpleNamespace(output_dir=tmp_path / "own"),
    )
    for step in range(1, 200):
        clock.now += 60
        state, control = SimpleNamespace(global_step=step, max_steps=999), SimpleNamespace()
        callback.on_step_end(arguments, state, control)
        if control.should_save:
            (arguments.output_dir / f"checkpoint-{step}").mkdir(parents=True)
            clock.now += save_seconds
            callback.on_save(arguments, state, control)
            saves.append(step)
    assert saves[:4] == saved_after


def test_an_unmeasured_plan_names_the_libraries_that_will_run():
    machine = this_machine().model_copy(update=MI300X)
    plan = unmeasured_plan(open_choices(load_recipe("qwen3_8b_sft_lora"), machine, Traits()), machine, "it is off")
    assert (plan.attention_backend, plan.execution.rocm_attention) == ("triton", "triton")


def test_a_gpu_kernel_never_gets_a_mask_with_grouped_keys(monkeypatch):
    from mindxtrain_assets.model.engine import attention

    def kernel(q, k, v, mask, enable_gqa, **_):
        assert not enable_gqa and k.shape == v.shape == q.shape
        return q

    monkeypatch.setattr(attention, "scaled_dot_product_attention", kernel)
    q, k, v = (torch.empty(1, heads, 5, 8, device="meta") for heads in (4, 2, 2))
    assert attention.masked_attention(q, k, v, torch.empty(5, 5, device="meta")).shape == (1, 5, 4, 8)


@pytest.mark.slow
def test_other_variables_are_probed_anew(school):
    keys = []
    for name, env in (("usual-env", {}), ("own-env", {"train__env": "{TORCH_BLAS_PREFER_HIPBLASLT: '0'}"})):
        assert school.run(name, "chat", until="autotune_plan", **env).json
        keys.append((school.run_folder(name) / "lineage" / "autotune_plan.json").read_text())
    assert ["train.env" in key for key in keys] == [False, True]


def test_quark_is_imported_from_a_copy_where_rocm_could_not_write_beside_it(tmp_path, monkeypatch):
    from mindxtrain_assets.stages.quantized_model import schemes

    (installed := tmp_path / "site" / "quark").mkdir(parents=True)
    (installed / "__init__.py").touch()
    monkeypatch.syspath_prepend(installed.parent)
    monkeypatch.delitem(sys.modules, "quark", raising=False)
    monkeypatch.setattr(torch.version, "hip", "7.2")
    monkeypatch.setattr(schemes.os, "access", lambda *_: False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    schemes._use_a_writable_copy()
    assert schemes.find_spec("quark").origin.startswith(str(tmp_path / "cache"))


def test_no_kernel_is_fetched_from_the_hub(model_dir):
    from mindxtrain_assets.model.engine.loading import load_model

    assert not load_model(model_dir, Execution()).use_kernels
