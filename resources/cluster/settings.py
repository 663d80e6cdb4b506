"""The cluster file: where pods run, and what they are given."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import digest_json
from mindxtrain_assets.core.models import Frozen
from mindxtrain_assets.core.secrets import SECRET_NAME, redact
from mindxtrain_assets.core.text import decode, suggest
from mindxtrain_assets.pipeline.executor import CLUSTER_VARIABLE
from mindxtrain_assets.recipe.types import Count, Public, Text
from mindxtrain_assets.recipe.yaml_tree import YamlTree

Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$")]
Seconds = Annotated[float, Field(gt=0)]


class Toleration(Frozen):
    key: str | None = None
    operator: Literal["Exists", "Equal"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class SecretKey(Frozen):
    name: Name
    key: Text
    optional: bool = False


class Cluster(Frozen):
    schema_version: Literal["1"] = "1"
    namespace: Name
    image: Annotated[Public, Field(min_length=1)]
    volume_claim: Name
    mount_path: Annotated[str, Field(pattern=r"^/.")]
    kubeconfig: Text | None = None
    context: Text | None = None
    python: Text = "python"
    node_selector: dict[str, str] = {"accelerator": "mi300x"}  # noqa: RUF012
    tolerations: tuple[Toleration, ...] = (Toleration(key="amd.com/gpu", operator="Exists", effect="NoSchedule"),)
    service_account: Name | None = None
    image_pull_secrets: tuple[Name, ...] = ()
    secrets: dict[str, SecretKey] = Field(default_factory=dict)
    env: dict[str, str] = Field(default_factory=dict)
    run_as_user: int | None = Field(None, ge=0)
    supplemental_groups: tuple[int, ...] = ()
    cpus_per_gpu: Count = 8
    memory_gb_per_gpu: Count = 192
    shm_gb_per_gpu: Count = 16
    scheduling_seconds: Seconds = 900
    image_pull_seconds: Seconds = 120
    outage_seconds: Seconds = 300
    lease_seconds: Seconds = 120
    poll_seconds: Seconds = 2
    max_restarts: int = Field(3, ge=0)

    @property
    def placement(self) -> str:
        """Stands for the machine in a plan's cause, since no pod exists yet when that is asked."""
        return digest_json([self.image, self.node_selector, self.cpus_per_gpu, self.env])


def read_cluster(path: Path) -> Cluster:
    if not path.is_file():
        raise InputError(
            f"{path}: no such cluster file. Check --cluster or {CLUSTER_VARIABLE}; docs/kubernetes.md has one."
        )
    tree = YamlTree(decode(path.read_bytes(), str(path)), str(path))
    try:
        cluster = Cluster.model_validate(tree.value)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            at, is_unknown = fault["loc"], fault["type"] == "extra_forbidden"
            line = next((tree.lines[at[:n]] for n in range(len(at), 0, -1) if at[:n] in tree.lines), 1)
            problem = f"unknown key.{suggest(str(at[-1]), Cluster.model_fields)}" if is_unknown else fault["msg"]
            lines.append(f"{path}:{line}: {'.'.join(map(str, at)) or 'the file'}: {problem}")
        raise InputError("\n".join(lines)) from None
    for name, value in cluster.env.items():
        if SECRET_NAME.search(name) or redact(value) != value:
            raise InputError(
                f"{path}:{tree.lines['env', name]}: env.{name} looks like a secret, and a pod's spec is shown. "
                f"Write secrets: {json.dumps({name: {'name': 'SECRET', 'key': 'KEY'}})} in its place."
            )
    return cluster
