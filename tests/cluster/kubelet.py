"""Stands in for the kubelet: runs the command of each pod on its node as a process, and reports its status."""

import base64
import os
import signal
import ssl
import subprocess
import threading
from contextlib import suppress

import httpx2

from tests.cluster.control_plane import NAMESPACE, NODE
from tests.support import REPOSITORY

DIGEST = "sha256:" + "ab" * 32


class Kubelet(threading.Thread):
    def __init__(self, plane):
        super().__init__(daemon=True)
        self.plane, self.done, self.processes, self.seen = plane, threading.Event(), {}, {}
        self.fault = None
        """A container state to report in place of running the command."""

    def api(self, method, path, body=None):
        headers = {
            "Authorization": "Bearer admin-token",
            "Content-Type": "application/" + "merge-patch+" * (method == "PATCH") + "json",
        }
        url = f"https://127.0.0.1:{self.plane.port}/api/v1/namespaces/{NAMESPACE}/{path}"
        trusted = ssl.create_default_context(cafile=self.plane.folder / "apiserver.crt")
        reply = httpx2.request(method, url, json=body, headers=headers, verify=trusted, timeout=10, trust_env=False)
        reply.raise_for_status()
        return reply.json()

    def pods(self):
        return self.api("GET", "pods")["items"]

    def report(self, pod, phase, state, **more):
        container = {
            "name": "stage",
            "image": "image",
            "imageID": f"registry.example.com/mindxtrain@{DIGEST}",
            "state": state,
        }
        status = {"phase": phase, "containerStatuses": [container | {"ready": False, "restartCount": 0}]}
        self.api("PATCH", f"pods/{pod['metadata']['name']}/status", {"status": status | more})

    def _value(self, variable):
        if "valueFrom" not in variable:
            return variable.get("value", "").replace("$$", "$")
        source = variable["valueFrom"]["secretKeyRef"]
        return base64.b64decode(self.api("GET", f"secrets/{source['name']}")["data"][source["key"]]).decode()

    def _start(self, name, container):
        env = {key: os.environ[key] for key in ("PATH", "HOME", "OMP_WAIT_POLICY") if key in os.environ}
        env |= {variable["name"]: self._value(variable) for variable in container["env"]}
        with (self.plane.folder / f"{name}.log").open("w") as log:
            options = {
                "env": {"PYTHONPATH": str(REPOSITORY)} | env,  # The image holds this checkout's code.
                "cwd": container["workingDir"],
                "stdout": log,
                "stderr": log,
                "start_new_session": True,
            }
            self.processes[name] = subprocess.Popen(
                [word.replace("$$", "$") for word in container["command"]], **options
            )

    def end(self, name, number=signal.SIGKILL):
        if (process := self.processes.get(name)) and process.poll() is None:
            os.killpg(process.pid, number)
            process.wait()

    def tend(self, pod):
        name, phase = pod["metadata"]["name"], pod["status"]["phase"]
        self.seen[name] = pod
        if pod["metadata"].get("deletionTimestamp"):
            self.end(name, signal.SIGTERM)
            self.api("DELETE", f"pods/{name}?gracePeriodSeconds=0")
        elif phase == "Pending" and self.fault:
            self.report(pod, *self.fault)
        elif phase == "Pending":
            if name not in self.processes:
                self._start(name, pod["spec"]["containers"][0])
            self.report(pod, "Running", {"running": {}})
        elif phase == "Running" and (code := self.processes[name].poll()) is not None:
            ended = {"exitCode": code % 256, "message": (self.plane.folder / f"{name}.log").read_text()[-1000:]}
            self.report(pod, "Failed" if code else "Succeeded", {"terminated": ended})

    def evict(self, name):
        self.api(
            "POST", f"pods/{name}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        )

    def run(self):
        while not self.done.wait(0.25):
            with suppress(httpx2.HTTPError):
                for pod in self.pods():
                    if pod["spec"].get("nodeName") == NODE:
                        self.tend(pod)

    def close(self):
        self.done.set()
        self.join()
        for name in self.processes:
            self.end(name)
