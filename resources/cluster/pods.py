"""The pod that runs one stage."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mindxtrain_assets.core.errors import InputError
from mindxtrain_assets.core.hashing import digest_bytes
from mindxtrain_assets.metrics.rewards import reward_files
from mindxtrain_assets.pipeline.stage import Placement, Stage
from mindxtrain_assets.recipe.schema import Recipe
from mindxtrain_assets.recipe.train import MI300X_ENV
from mindxtrain_assets.resources.cluster.settings import Cluster

Pod = dict[str, Any]
GENERATION, CONTAINER = "mindxtrain/generation", "stage"
WORKER = "mindxtrain_assets.resources.cluster.worker"


def generation_label(run: Path) -> str:
    """A name may be too long for a label, and two homes may share a namespace."""
    return digest_bytes(os.fsencode(run))[:32]


def check_shared(cluster: Cluster, recipe: Recipe, home: Path, model_dir: Path | None = None) -> None:
    """A pod sees the volume and nothing else of this machine."""
    harness, given = recipe.eval.harness, {"MINDXTRAIN_HOME": home, "model.name (or HF_HOME)": model_dir}
    given |= {f"train.method.rewards ({path.name})": path for path in reward_files(recipe.train.method)}
    named = {
        "eval.harness.include_path": harness.tasks and harness.include_path,
        "eval.regression.general_text": recipe.eval.regression.general_text,
        "autotune.use_plan": recipe.autotune.use_plan,
    }
    for key, path in (given | {key: Path(path) for key, path in named.items() if path}).items():
        if path and not (path if path.is_absolute() else Path.cwd()).is_relative_to(cluster.mount_path):
            raise InputError(
                f"{key}: pods cannot see {path.absolute()}. Put it under the cluster's mount_path, "
                f"{cluster.mount_path}, and give its whole path."
            )


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in variables and arguments, which would let a recipe copy a secret."""
    return text.replace("$", "$$")


def _container(cluster: Cluster, recipe: Recipe, gpus: int, job_file: Path, env: Mapping[str, str]) -> dict[str, Any]:
    share = max(1, gpus)
    memory = f"{cluster.memory_gb_per_gpu * share}Gi"
    limits = {"memory": memory} | ({"amd.com/gpu": str(gpus)} if gpus else {})
    # A recipe's own map replaces the default one, as in 1.x; the cluster's has the last word.
    plain = {"GPU_MAX_HW_QUEUES": "1"} if recipe.train.env == MI300X_ENV else {}
    cache = {name: os.environ[name] for name in ("HF_HOME",) if os.environ.get(name, "").startswith(cluster.mount_path)}
    plain |= {**recipe.train.env, **cache, **cluster.env, **env}
    variables: list[dict[str, Any]] = [
        {"name": name, "value": _literal(value)} for name, value in plain.items() if name not in cluster.secrets
    ]
    variables += [{"name": n, "valueFrom": {"secretKeyRef": key.model_dump()}} for n, key in cluster.secrets.items()]
    return {
        "name": CONTAINER,
        "image": cluster.image,
        "command": [cluster.python, "-P", "-m", WORKER, _literal(str(job_file)), str(cluster.lease_seconds)],
        "workingDir": str(Path.cwd() if Path.cwd().is_relative_to(cluster.mount_path) else cluster.mount_path),
        "env": variables,
        "resources": {"requests": limits | {"cpu": str(cluster.cpus_per_gpu * share)}, "limits": limits},
        "volumeMounts": [{"name": "store", "mountPath": cluster.mount_path}, {"name": "shm", "mountPath": "/dev/shm"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def pod_for(cluster: Cluster, recipe: Recipe, stage: Stage, run: Path, job_file: Path, env: Mapping[str, str]) -> Pod:
    wanted = 0 if recipe.train.backend == "trl_cpu" else recipe.hardware.gpus
    gpus = wanted if stage.placement is Placement.ALL_GPUS else min(1, wanted)
    name, user = recipe.meta.run_name, cluster.run_as_user
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 10,
        "serviceAccountName": cluster.service_account,
        "imagePullSecrets": [{"name": secret} for secret in cluster.image_pull_secrets] or None,
        "nodeSelector": cluster.node_selector if gpus else None,
        "tolerations": [each.model_dump(exclude_none=True) for each in cluster.tolerations] if gpus else None,
        "securityContext": {"supplementalGroups": list(cluster.supplemental_groups)}
        | ({} if user is None else {"runAsUser": user, "runAsGroup": user}),
        "containers": [_container(cluster, recipe, gpus, job_file, env)],
        "volumes": [
            {"name": "store", "persistentVolumeClaim": {"claimName": cluster.volume_claim}},
            {
                "name": "shm",
                "emptyDir": {"medium": "Memory", "sizeLimit": f"{cluster.shm_gb_per_gpu * max(1, gpus)}Gi"},
            },
        ],
    }
    metadata = {
        "name": f"mindxtrain-{stage.name.replace('_', '-')[:40]}-{uuid.uuid4().hex[:10]}",
        "namespace": cluster.namespace,
        "labels": {"app.kubernetes.io/name": "mindxtrain-stage", GENERATION: generation_label(run)},
        "annotations": {GENERATION: name, "mindxtrain/asset": stage.name},
    }
    given = {key: value for key, value in spec.items() if value is not None}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": given}


def planned_pods(cluster: Cluster, recipe: Recipe, home: Path, stages: Iterable[Stage]) -> list[Pod]:
    """A real pod also gets the two variables of its Dagster Pipes session."""
    run, job_file = home / "runs" / recipe.meta.run_name, home / "work" / recipe.meta.run_name / "ATTEMPT" / "job.json"
    return [pod_for(cluster, recipe, stage, run, job_file, {}) for stage in stages if stage.needs_a_gpu(recipe)]
