import os

import pytest
from dagster import AssetKey, DagsterInstance, EnvVar
from dagster_shared.serdes import serialize_value

from mindxtrain_assets import HubResource, WebhookResource, build_defs
from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.resources.services import SERVICES
from tests.support import REPOSITORY, holding


def test_a_host_gives_its_own_webhook_and_no_secret_is_stored(fleet, webhook, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_HOOK", webhook.url)
    monkeypatch.setenv("MINDXTRAIN_WEBHOOK_URL", f"{webhook.url}/unused")
    monkeypatch.setenv("MINDXTRAIN_MINDX_API_KEY", "hush-hush")
    definitions = build_defs(fleet.recipe, home=fleet.home, services=[WebhookResource(url=EnvVar("TEAM_HOOK"))])
    job, seen = definitions.resolve_job_def("promote"), []
    monkeypatch.setattr(
        "mindxtrain_assets.graph.release_assets.after_promotion",
        lambda *_: seen.append(os.environ["MINDXTRAIN_WEBHOOK_URL"]),
    )
    assert fleet("rollback").code == 0
    with DagsterInstance.local_temp(str(tmp_path)) as instance:
        instance.add_dynamic_partitions("generation", ["two"])
        assert job.execute_in_process(
            instance=instance, partition_key="two", asset_selection=[AssetKey("release")]
        ).success
    assert ([body["event"] for body in webhook.bodies], seen) == (["promotion"], [webhook.url])
    assert os.environ["MINDXTRAIN_WEBHOOK_URL"].endswith("/unused")
    shown = serialize_value(job.get_job_snapshot())
    assert "TEAM_HOOK" in shown and "MINDXTRAIN_MINDX_API_KEY" in shown and "hush-hush" not in shown
    assert holding(tmp_path, "hush-hush") == []


def test_each_variable_is_documented_and_read_by_a_client():
    docs = "".join(path.read_text() for path in REPOSITORY.glob("docs/*.md"))
    code = "".join(
        path.read_text() for path in REPOSITORY.glob("mindxtrain_assets/**/*.py") if path.name != "services.py"
    )
    for variable in (variable for kind in SERVICES.values() for variable in kind.variables().values()):
        assert variable in docs and (variable in code or variable.startswith("MINDXTRAIN_OPENAI_")), variable


def test_only_our_kinds_of_service_are_taken(tmp_path):
    with pytest.raises(InputError, match="services: str is none of HubResource"):
        build_defs(home=tmp_path, services=[HubResource(), "webhook"])
