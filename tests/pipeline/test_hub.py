"""Downloads of a base model, against a loopback Hub."""

import json

import pytest
from huggingface_hub import constants

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.pipeline.hub import Hub
from mindxtrain_assets.recipe.schema import Model
from tests.services import Hub as LoopbackHub
from tests.services import service

SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
FILES = dict.fromkeys([*SHARDS, "chat_template.jinja"], b"x") | {
    "config.json": b'{"model_type": "llama"}',
    "model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}).encode(),
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    state = LoopbackHub()
    state.repos["ann/base"], state.private["ann/base"], state.refusals = FILES, False, []
    with service(lambda request: state.refusals.pop() if state.refusals else state(request)) as server:
        monkeypatch.setenv("HF_TOKEN", LoopbackHub.TOKEN)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        state.requests = server.requests
        yield state


@pytest.mark.parametrize("lost", [SHARDS[1], "chat_template.jinja"])
def test_a_half_downloaded_model_is_finished_before_it_is_pinned(hub, lost):
    model, resource = Model(name="ann/base", revision=hub.sha), Hub()
    (resource.folder(model, model.revision) / lost).unlink()
    assert (pin := resource.pin(model)).files.keys() == FILES.keys()
    hub.requests.clear()
    assert resource.locate(model, pin).name == hub.sha and not hub.requests


@pytest.mark.parametrize("lost", [SHARDS[1], "model.safetensors.index.json"])
def test_a_half_copied_folder_is_refused(tmp_path, lost):
    for name in FILES.keys() - {lost}:
        (tmp_path / name).write_bytes(FILES[name])
    with pytest.raises(InputError, match=f"lacks {lost}"):
        Hub().pin(Model(name=str(tmp_path)))


def test_a_download_waits_as_the_hub_asks_and_tells_its_reason(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    hub.refusals += [(403, {"error": "Access is awaiting review"})] * 4
    hub.refusals += [(429, {"error": "slow"}, {"Retry-After": 7})] * 2  # The client itself asks twice for a file.
    with pytest.raises(InputError, match="Access is awaiting review"):
        Hub().pin(Model(name="ann/base"))
    assert max(waits) >= 7
