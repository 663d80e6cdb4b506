import pytest
from hypothesis import given
from hypothesis import strategies as st

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.recipe.applicability import idle_keys, refuse_unsupported
from mindxtrain_assets.recipe.load import built_in_names, load_recipe, parse_overrides, parse_recipe
from tests.support import shared

BASE = "model: {name: m}\ndata: {source: local, path: ./out/x}\nmeta:\n  project: p\n"


def parse(more="", name="r", *overrides):
    return parse_recipe(f"{BASE}  run_name: {name}\n{more}", "r.yaml", parse_overrides(overrides))


def test_defaults_are_those_of_1x():
    recipe = parse()
    assert (recipe.meta.seed, recipe.hardware.gpus, recipe.data.seq_len) == (2048, 1, 4096)
    assert (recipe.train.method.kind, recipe.train.method.r, recipe.train.optimizer.lr) == ("lora", 16, 1e-4)
    assert recipe.train.env["NCCL_MIN_NCHANNELS"] == "112"
    assert recipe.data.path == "out/x"


def test_a_snapshot_reads_back_as_the_same_recipe():
    for name in built_in_names():
        recipe = load_recipe(name)
        assert parse_recipe(recipe.snapshot(), name) == recipe


def test_the_spelling_of_a_number_does_not_change_the_snapshot():
    snapshots = {parse(f"train: {{optimizer: {{lr: {lr}}}}}").snapshot() for lr in ("1e-4", "0.0001", "1.0E-4")}
    assert len(snapshots) == 1


@pytest.mark.parametrize("name", ["2026-05-16", "20260516_113942", "007", "no", "1e3"])
def test_a_name_that_looks_like_something_else_is_text(name):
    assert parse(name=name).meta.run_name == name
    assert parse_recipe(parse(name=name).snapshot(), "again").meta.run_name == name


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("  project: q", ["r.yaml:6", "already set on line 4"]),
        ("train:\n  optimizer:\n    learning_rate: 1", ["r.yaml:8", "train.optimizer.lr"]),
        ("train:\n  lr: 1", ["r.yaml:7", "train.optimizer.lr"]),
        ("train:\n  shedule: {}", ["r.yaml:7", "Did you mean schedule?"]),
        ("train:\n  optimizer:\n    lr: .inf", ["r.yaml:8", "train.optimizer.lr"]),
        ("train:\n  optimizer:\n    lr: nan", ["r.yaml:8", "finite"]),
        ("train:\n  method:\n    kind: lora\n    r: 0", ["r.yaml:9", "train.method.r"]),
        ("train:\n  method:\n    kind: full\n    r: 8", ["r.yaml:9", "another train.method.kind"]),
        ("train:\n  method:\n    r: 8", ["r.yaml:7", "needs a kind"]),
        ("publish: {mindx: {api_url: 'https://me:pw@example.com'}}", ["r.yaml:6", "holds a credential"]),
        ("hardware: {gpus: 4}", ["r.yaml:6", "4 GPUs are refused", "Use 1 or 8"]),
        ("train:\n\tbackend: x", ["r.yaml:7", "not valid YAML"]),
        ("train: &a {env: *a}", ["too deeply nested"]),
        ("train: !!python/object:os.system {}", ["r.yaml:6", "not supported"]),
    ],
)
def test_a_mistake_is_named_with_its_line(more, expected):
    with pytest.raises(InputError) as error:
        parse(more)
    assert all(part in str(error.value) for part in expected), error.value


@pytest.mark.parametrize("name", ["../x", "a/b", '""', ".hidden", "-x", "a|b", '"a\\n"'])
def test_a_name_that_is_no_folder_name_is_refused(name):
    with pytest.raises(InputError, match=r"r\.yaml:5: meta\.run_name"):
        parse(name=name)


def test_a_secret_in_the_environment_map_is_refused_without_showing_it():
    with pytest.raises(InputError, match="HF_TOKEN looks like a secret") as error:
        parse("train: {env: {HF_TOKEN: swordfish}}")
    assert "swordfish" not in str(error.value)


def test_overrides_reach_any_depth():
    recipe = parse(
        "",
        "r",
        "train.method.r=8",
        "data.max_samples=null",
        "mei.context_tiers=[64, 128]",
        "meta.description=a: b=c",
    )
    assert (recipe.train.method.r, recipe.data.max_samples, recipe.mei.context_tiers) == (8, None, (64, 128))
    assert recipe.meta.description == "a: b=c"


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("data.max_sample=3", "Did you mean max_samples"),
        ("seed", "dotted.key=value"),
        ("model.name.x=1", "has no keys"),
    ],
)
def test_a_bad_override_is_explained(override, expected):
    with pytest.raises(InputError, match=expected):
        parse("", "r", override)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_recipe_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "r.yaml"
    path.write_bytes(f"{BASE}  run_name: r\n".replace("\n", "\r\n").encode(encoding))
    assert load_recipe(path) == parse()


def test_the_1x_fixture_recipe_loads():
    assert load_recipe(shared("cases/v1_run/run.yaml")).train.backend == "trl_cpu"


def test_keys_without_effect_are_named():
    notes = "\n".join(idle_keys(parse("serve: {port: 9000}\nquantize: {enabled: false, ptpc: false}")))
    assert all(key in notes for key in ("serve.port", "quantize.ptpc", "train.backend"))
    assert idle_keys(load_recipe("quickstart")) == []


def test_what_cannot_run_is_refused_and_not_replaced():
    with pytest.raises(InputError, match="cannot run gptq_rocm"):
        refuse_unsupported(parse("quantize: {scheme: gptq_rocm}"))
    with pytest.raises(InputError, match="3 of their 7 links"):
        parse("hardware: {gpus: 4}")


@given(st.text(alphabet="ab:{}[]-&*!<?|>#'\",\n 1", max_size=30))
def test_any_text_gives_a_recipe_or_a_clear_error(text):
    try:
        assert parse(text).meta.project == "p"
    except InputError as error:
        assert "r.yaml" in str(error)


@pytest.mark.parametrize(
    "line", ["\u00a0\u00a0seq_len: 512", "  seq_len:\u00a0512", "  seq_len: \u00a0512", "  seq_len: 512\u00a0"]
)
def test_a_no_break_space_is_named_where_yaml_needs_a_plain_one(line):
    text = "meta: {project: p, run_name: r}\nmodel: {name: m}  # a\u00a0remark\ndata:\n  hf_id: a\u00a0b\n"
    assert parse_recipe(text, "r.yaml").data.hf_id == "a\u00a0b"
    with pytest.raises(InputError, match=r"r\.yaml:5: has a no-break"):
        parse_recipe(f"{text}{line}\n", "r.yaml")
