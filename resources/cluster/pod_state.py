"""What a pod's status means."""

from typing import Any, Literal, NamedTuple

from mindxtrain_assets.resources.cluster.pods import Pod

Kind = Literal["unplaced", "starting", "no_image", "misconfigured", "running", "lost", "out_of_memory", "ended"]
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_MISCONFIGURED = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


class PodState(NamedTuple):
    kind: Kind
    why: str = ""
    exit_code: int | None = None


def _why(state: dict[str, Any]) -> str:
    return ": ".join(filter(None, (state.get("reason"), " ".join(state.get("message", "").split())[-600:])))


def _container(pod: Pod) -> dict[str, Any]:
    return dict(next(iter(pod["status"].get("containerStatuses") or ()), {}))


def state_of(pod: Pod | None) -> PodState:
    if pod is None:
        return PodState("lost", "it was deleted")
    status, container = pod["status"], _container(pod).get("state", {})
    conditions = {each["type"]: each for each in status.get("conditions") or ()}
    ended, waiting = container.get("terminated", {}), container.get("waiting", {})
    if ended.get("reason") == "OOMKilled":
        return PodState("out_of_memory")
    if ended.get("exitCode") == 0:
        return PodState("ended", exit_code=0)
    if (disruption := conditions.get("DisruptionTarget", {})).get("status") == "True":
        return PodState("lost", _why(disruption))
    if pod["metadata"].get("deletionTimestamp"):
        return PodState("lost", "it was deleted")
    if status.get("phase") == "Failed" and status.get("reason"):  # The kubelet evicted or refused it.
        return PodState("lost", _why(status))
    if ended or status.get("phase") in ("Failed", "Succeeded"):
        return PodState("ended", _why(ended), ended.get("exitCode"))
    if waiting.get("reason") in _NO_IMAGE + _MISCONFIGURED:
        return PodState("no_image" if waiting["reason"] in _NO_IMAGE else "misconfigured", _why(waiting))
    if not pod["spec"].get("nodeName"):
        return PodState("unplaced", _why(conditions.get("PodScheduled", {})))
    return PodState("running" if "running" in container else "starting")


def pod_facts(pod: Pod) -> dict[str, Any]:
    """For the manifest. The digest is the one that the node pulled, and null if it names none."""
    container, pulled = pod["spec"]["containers"][0], _container(pod).get("imageID") or ""
    return {
        "name": pod["metadata"]["name"],
        "namespace": pod["metadata"]["namespace"],
        "node": pod["spec"].get("nodeName"),
        "image": container["image"],
        "image_digest": pulled[pulled.index("sha256:") :] if "sha256:" in pulled else None,
        "gpus": int(container["resources"]["limits"].get("amd.com/gpu", 0)),
    }
