import pytest

from mindxtrain_assets.core.home import home


@pytest.mark.parametrize(
    ("project", "kept", "is_home"),
    [
        ("mindxtrain", "README.md", False),
        ("mindxtrain", "runs/tensorboard/events", False),
        ("mindxtrain", "runs/one/config.snapshot.yaml", True),
        ("mindxtrain", "ledger.jsonl", True),
        ("other", "README.md", True),
    ],
)
def test_a_checkout_is_the_home_only_if_it_already_was(tmp_path, monkeypatch, project, kept, is_home):
    (path := tmp_path / "checkout" / kept).parent.mkdir(parents=True)
    path.touch()
    (tmp_path / "checkout" / "pyproject.toml").write_text(f'[project]\nname = "{project}"')
    monkeypatch.setenv("MINDXTRAIN_HOME", str(tmp_path / "checkout"))
    monkeypatch.chdir(tmp_path)
    assert home() == tmp_path / ("checkout" if is_home else "out")
