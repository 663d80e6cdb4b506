import os
import subprocess
import sys

import pytest

from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.model.engine.architectures import Traits
from mindxtrain_assets.model.engine.choices import open_choices, to_plan
from mindxtrain_assets.model.engine.native.build import load_kernels
from mindxtrain_assets.recipe.load import load_recipe
from mindxtrain_assets.stages.autotune_plan.search import Search
from mindxtrain_assets.stages.autotune_plan.usable import usable
from tests.support import sets

MACHINE = Machine(cpu="any", cores=8, simd=(), memory_gb=16, os="Linux")


class Imagined:
    """A machine on which bfloat16, four threads and large packs win, with a clock of its own."""

    now = 0.0

    def seconds(self, execution, rows=None):
        taken = 1 + 512 / execution.pack_tokens
        taken *= {"float32": 2, "bfloat16": 1}[execution.dtype] * {8: 1.2, 4: 1}[execution.threads]
        taken *= 1.3 if execution.attention_path == "tree_dense" else 1
        taken *= 0.5 if execution.rocm_attention == "ck" else 1
        self.now += taken
        return taken

    def activation_bytes_per_token(self, execution):
        return 1000


def choices(machine=MACHINE, unsafe=None, **changes):
    return open_choices(
        load_recipe("quickstart", {k.replace("__", "."): v for k, v in changes.items()}),
        machine,
        Traits(unsafe, can_fuse=True, head_size=64),
    )


def search(budget, memory):
    machine = Imagined()
    searching = Search(machine, budget, clock=lambda: machine.now)
    return searching.run(choices(), memory), searching, machine


@pytest.fixture(autouse=True)
def every_core(request, monkeypatch):
    """But for the tests of real runs, which share their probes with the others."""
    if "cli" not in request.fixturenames:
        monkeypatch.delenv("OMP_NUM_THREADS")


def test_omp_num_threads_caps_the_threads(monkeypatch):
    for asked, threads in (("2", (1, 2)), ("4,2", (2, 4)), ("64", (4, 8)), ("0", (4, 8)), ("many", (4, 8))):
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        assert (choices().threads, choices().start.threads) == (threads, threads[-1])


def test_the_fastest_settings_that_fit_in_memory_win():
    best, searching, _ = search(budget=1000, memory=3e6)
    assert (best.dtype, best.threads, best.pack_tokens) == ("bfloat16", 4, 2048)
    assert best.attention_path != "tree_dense"
    assert not searching.undecided


def test_a_program_that_is_busy_during_the_last_race_does_not_halve_the_threads():
    class Disturbed(Imagined):
        is_shared = False

        def seconds(self, execution, rows=None):
            self.is_shared |= execution.threads == 4
            return 1.9 if execution.threads == 4 else 3.0 if self.is_shared else 1.0

    assert Search(Disturbed(), 1000, clock=lambda: 0).run(choices(), 3e6).threads == 8


@pytest.mark.parametrize(
    ("given", "count"), [({}, "2000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None"), ({"GOMP_SPINCOUNT": "7"}, "7")]
)
def test_idle_threads_soon_sleep_unless_the_user_says_otherwise(given, count):
    others = {key: value for key, value in os.environ.items() if key not in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")}
    code = "import os, mindxtrain_assets; print(os.environ.get('GOMP_SPINCOUNT'))"
    assert subprocess.check_output([sys.executable, "-c", code], env=others | given, text=True).strip() == count


def test_a_lucky_lap_does_not_decide_and_int16_needs_the_recipes_leave():
    class Drifting(Imagined):
        lucky = 1

        def seconds(self, execution, rows=None):
            taken = (1 + 20 * (execution.dtype == "bfloat16")) * (1 - 0.3 * execution.int16_matmul)
            taken *= (1 if execution.attention_path == "tree_native" else 2) * (1 + 300 / execution.pack_tokens)
            if execution.pack_tokens == 768 and self.lucky:
                self.lucky, taken = 0, 0.8 * taken
            return taken

    best = Search(Drifting(), 1000, clock=lambda: 0).run(choices(), 1.5e6)
    assert (best.int16_matmul, best.pack_tokens) == (True, 1024)
    assert not Search(Drifting(), 1000, clock=lambda: 0).run(choices(train__precision="float32"), 1.5e6).int16_matmul


def test_the_budget_is_kept_and_what_was_not_compared_is_named():
    _, searching, machine = search(budget=25, memory=1e9)
    assert machine.now <= 25
    assert "pack_tokens" in searching.undecided


def test_a_slow_machine_with_an_emulated_dtype_still_decides_every_setting():
    class Slow(Imagined):
        def seconds(self, execution, rows=None):
            taken = (0.5 if rows else 1.3) * (1 + 12 * (execution.dtype == "bfloat16"))
            taken *= (1 if execution.attention_path == "tree_native" else 1.2) * (1 - 0.3 * execution.int16_matmul)
            self.now += taken
            return taken

    searching = Search(machine := Slow(), 50, clock=lambda: machine.now)
    assert searching.run(choices(), 1.5e6).int16_matmul
    assert not searching.undecided


def test_the_recipe_narrows_the_choices():
    assert choices(train__precision="float32").dtypes == ("float32",)
    assert choices(train__cpu_throttle__percent=50).threads == (2, 4)
    assert "tree_fused" in choices().attention_paths
    assert "tree_fused" not in choices(train__method__dropout=0.05).attention_paths
    assert choices(data__packing=False).attention_paths == ("isolated",)


def test_an_unsafe_architecture_trains_isolated_and_says_so():
    narrowed = choices(unsafe="it is recurrent")
    assert narrowed.attention_paths == ("isolated",)
    assert "it is recurrent" in narrowed.notes[0]


def test_a_gpu_is_used_only_when_present_and_wanted(monkeypatch):
    with_gpu = MACHINE.model_copy(update={"gpus": ("card",)})
    assert choices(with_gpu).start.device == "cpu"
    assert choices(with_gpu, hardware__gpus=1).start.device == "cuda:0"
    assert "no GPU" in choices(hardware__gpus=1).notes[0]
    monkeypatch.setenv("MINDXTRAIN_FORCE_CPU", "1")
    assert choices(with_gpu, hardware__gpus=1).start.device == "cpu"


def test_on_rocm_the_1x_choices_are_raced_and_recorded():
    mi300x = MACHINE.model_copy(update={"gpus": ("MI300X",), "gpu_arch": "gfx942", "rocm_version": "7.2.0"})
    searching = Search(Imagined(), 1000, clock=lambda: 0)
    plan = to_plan(searching.run(choices(mi300x, hardware__gpus=1), 1e9), mi300x, [], tuple(searching.timings))
    assert (plan.gpu_arch, plan.rocm_version, plan.attention_backend) == ("gfx942", "7.2.0", "ck")
    assert (plan.gemm_heuristic, plan.rccl_config) == ("hipblaslt_default", "1gpu_noop")
    labels = " ".join(timing.label for timing in plan.probe_timings)
    assert all(name in labels for name in ("tree_varlen", "triton", "rocblas_fallback"))


def test_without_a_compiler_the_probe_goes_on_and_says_so(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr("mindxtrain_assets.stages.autotune_plan.usable.load_kernels", load_kernels.__wrapped__)
    left = usable(choices(), Traits())
    assert left.attention_paths == ("tree_fused", "tree_segments", "tree_dense")
    assert "g++" in left.notes[0]


def test_other_rows_of_the_same_shape_are_not_probed_again(cli, recipe_file, first):
    command = ("run", recipe_file, "--name", "reprobed", "--until", "autotune_plan", "--json")
    result = cli(*command, *sets(data__shard__num_shards=2))
    assert result.json["digests"]["packed_shards"] != first["digests"]["packed_shards"]
    assert result.json["digests"]["autotune_plan"] == first["digests"]["autotune_plan"]
