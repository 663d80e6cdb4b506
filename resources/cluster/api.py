"""The Kubernetes API, patient through an outage."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from mindxtrain_assets.clients.http import PASSING, Outage
from mindxtrain_assets.core.errors import InputError, first_line
from mindxtrain_assets.core.extras import require
from mindxtrain_assets.pipeline.job import Log
from mindxtrain_assets.resources.cluster.pods import GENERATION, Pod
from mindxtrain_assets.resources.cluster.settings import Cluster

# What a server that is starting up answers, until it has read its roles.
_WHILE_STARTING = (401, 403)


def _configuration(cluster: Cluster) -> Any:
    """Never the user's default kubeconfig, which may name any cluster."""
    from kubernetes import client, config

    configuration = client.Configuration()
    configuration.retries = 0
    if not cluster.kubeconfig and not os.environ.get("KUBERNETES_SERVICE_HOST"):
        raise InputError("The cluster file names no kubeconfig, and this is not a pod. Add kubeconfig: FILE.")
    try:
        if cluster.kubeconfig:
            config.load_kube_config(os.path.expanduser(cluster.kubeconfig), cluster.context, configuration, False)  # noqa: PTH111
        else:
            config.load_incluster_config(configuration)
    except Exception as error:  # Its messages may quote the file, which holds credentials.
        where = cluster.kubeconfig or "the pod's service account"
        raise InputError(f"Cannot use {where} ({type(error).__name__}). Check kubeconfig and context.") from None
    return configuration


class Api:
    def __init__(self, cluster: Cluster, log: Log) -> None:
        require("kubernetes", "Running on a cluster")
        from dagster_k8s.client import DagsterKubernetesClient, PatchedApiClient
        from kubernetes import client

        connection = PatchedApiClient(_configuration(cluster))
        self.core = DagsterKubernetesClient.production_client(core_api_override=client.CoreV1Api(connection)).core_api
        self.authorization = client.AuthorizationV1Api(connection)
        self.cluster, self.namespace, self.log = cluster, cluster.namespace, log
        self.has_read = False

    def ask(
        self,
        call: Callable[..., Any],
        *arguments: Any,
        allow: int = -1,
        patience: float = 0,
        was_granted: bool = False,
        **options: Any,
    ) -> Any:
        """The reply's JSON, or None for the status that is allowed.

        A call that `was_granted` before takes a refusal for a restart of the server, which may fall between two polls.
        """
        from kubernetes.client import ApiException
        from urllib3.exceptions import HTTPError

        faults: list[str] = []

        def once() -> Any:
            try:
                return json.loads(call(*arguments, **options, _preload_content=False, _request_timeout=30).data)
            except ApiException as error:
                if error.status == allow:
                    return None
                fault = f"HTTP {error.status} {first_line(Exception(error.reason))}"
                with suppress(ValueError, TypeError, KeyError):
                    fault = json.loads(error.body)["message"]
                if error.status not in (0, *PASSING, *(_WHILE_STARTING if faults or was_granted else ())):
                    raise InputError(f"Kubernetes refused: {fault}\n`mindxtrain doctor` checks the cluster.") from None
            except (HTTPError, OSError) as error:
                fault = type(getattr(error, "reason", error)).__name__
            if not faults:
                self.log(f"the Kubernetes API does not answer ({fault}); trying again")
            faults.append(fault)
            raise Outage(
                f"The Kubernetes API did not answer for {self.cluster.outage_seconds:g} s ({fault}). Any pod ends "
                "by itself. Run the same command once the API is back, and it goes on from there."
            )

        stop, wait = stop_after_delay(patience or self.cluster.outage_seconds), wait_fixed(self.cluster.poll_seconds)
        reply = Retrying(retry=retry_if_exception_type(Outage), stop=stop, wait=wait, reraise=True)(once)
        if faults:
            self.log("the Kubernetes API is back")
        return reply

    def create(self, pod: Pod, **options: Any) -> None:
        """A conflict means that an earlier try arrived, and only its answer was lost."""
        self.ask(self.core.create_namespaced_pod, self.namespace, pod, allow=409, **options)

    def read(self, name: str) -> Pod | None:
        pod: Pod | None = self.ask(
            self.core.read_namespaced_pod, name, self.namespace, allow=404, was_granted=self.has_read
        )
        self.has_read = True
        return pod

    def delete(self, name: str, patience: float = 0) -> None:
        self.ask(self.core.delete_namespaced_pod, name, self.namespace, allow=404, patience=patience)

    def pods_of(self, generation: str) -> list[str]:
        found = self.ask(self.core.list_namespaced_pod, self.namespace, label_selector=f"{GENERATION}={generation}")
        return [pod["metadata"]["name"] for pod in found["items"]]
