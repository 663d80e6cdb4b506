from mindxtrain_assets.autotune.choices import open_choices
from mindxtrain_assets.autotune.search import Search
from mindxtrain_assets.core.machine import Machine
from mindxtrain_assets.engine.architectures import Traits
from mindxtrain_assets.recipe.load import load_recipe

MACHINE = Machine(cpu="any", cores=8, simd=(), memory_gb=16, os="Linux")


class Imagined:
    """A machine on which bfloat16, four threads and large packs win, with a clock of its own."""

    now = 0.0

    def seconds(self, execution, rows=None):
        taken = 1 + 512 / execution.pack_tokens
        taken *= {"float32": 2, "bfloat16": 1}[execution.dtype] * {8: 1.2, 4: 1}[execution.threads]
        taken *= 1.3 if execution.attention_path == "tree_dense" else 1
        self.now += taken
        return taken

    def activation_bytes_per_token(self, execution):
        return 1000


def choices(machine=MACHINE, unsafe=None, **changes):
    return open_choices(
        load_recipe("quickstart", {k.replace("__", "."): v for k, v in changes.items()}),
        machine,
        Traits(unsafe, can_fuse=True),
    )


def search(budget, memory):
    machine = Imagined()
    searching = Search(machine, budget, clock=lambda: machine.now)
    return searching.run(choices(), memory), searching, machine


def test_the_fastest_settings_that_fit_in_memory_win():
    best, searching, _ = search(budget=1000, memory=3e6)
    assert (best.dtype, best.threads, best.pack_tokens) == ("bfloat16", 4, 2048)
    assert best.attention_path != "tree_dense"
    assert not searching.undecided


def test_the_budget_is_kept_and_what_was_not_compared_is_named():
    _, searching, machine = search(budget=25, memory=1e9)
    assert machine.now <= 25
    assert "pack_tokens" in searching.undecided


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
