"""A real etcd, API server and scheduler on loopback, with deploy/ applied, and one node that exists on paper."""

import json
import shutil
import subprocess
import time

import pytest
import yaml
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from mindxtrain_assets.clients.process import free_port
from tests.support import REPOSITORY

NAMESPACE, NODE = "mindxtrain", "mi300x-1"


def until(condition, seconds=360):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


class ControlPlane:
    def __init__(self, folder):
        if missing := [
            name for name in ("etcd", "kube-apiserver", "kube-scheduler", "kubectl") if not shutil.which(name)
        ]:
            pytest.skip(f"{', '.join(missing)} not on PATH")
        self.folder, self.port, self.etcd, self.running = folder, free_port(), f"http://127.0.0.1:{free_port()}", {}
        key = rsa.generate_private_key(65537, 2048)
        (folder / "key.pem").write_bytes(
            key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption())
        )
        (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\n")
        self.admin = self.write_kubeconfig("admin", "admin-token")

    def write_kubeconfig(self, name, token):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name, "namespace": NAMESPACE}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
        return path

    def kubectl(self, *words, given=None, check=True):
        command = ["kubectl", "--kubeconfig", self.admin, "--cache-dir", self.folder / "cache", *words]
        done = subprocess.run(command, input=given and json.dumps(given), capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def start(self, program, **flags):
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self.folder / f"{program}.log").open("a") as log:
            self.running[program] = subprocess.Popen([program, *words], stdout=log, stderr=log)

    def stop(self, program):
        (process := self.running.pop(program)).kill()
        process.wait()

    def start_api(self):
        self.start(
            "kube-apiserver",
            etcd_servers=self.etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            cert_dir=self.folder,
            token_auth_file=self.folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_key_file=self.folder / "key.pem",
            service_account_signing_key_file=self.folder / "key.pem",
            service_account_issuer="https://127.0.0.1",
            service_cluster_ip_range="10.0.0.0/24",
            endpoint_reconciler_type="none",
            disable_admission_plugins="TaintNodesByCondition",
        )
        until(lambda: time.sleep(0.4) or not self.kubectl("get", "--raw", "/readyz", check=False).returncode)

    def _make(self, kind, name, spec=None, status=None, **metadata):
        self.kubectl(
            "apply",
            "-f",
            "-",
            given={"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}}
            | ({"spec": spec} if spec else {}),
        )
        if status:
            self.kubectl(
                "patch", kind, name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status})
            )

    def open(self):
        """Does by hand what the controller manager and a device plugin would."""
        peer = f"http://127.0.0.1:{free_port()}"
        addresses = {"listen_client_urls": self.etcd, "advertise_client_urls": self.etcd, "listen_peer_urls": peer}
        self.start("etcd", data_dir=self.folder / "etcd", unsafe_no_fsync="true", **addresses)
        self.start_api()
        self.start("kube-scheduler", kubeconfig=self.admin, leader_elect="false", secure_port=0)
        self.applied = self.kubectl("apply", "--validate=strict", "-k", REPOSITORY / "deploy")
        self._make("ServiceAccount", "default")
        room = {"amd.com/gpu": "8", "cpu": "128", "memory": "2Ti", "pods": "110"}
        taints = [{"key": "amd.com/gpu", "effect": "NoSchedule"}]
        self._make(
            "Node", NODE, {"taints": taints}, {"allocatable": room, "capacity": room}, labels={"accelerator": "mi300x"}
        )
        volume = {"capacity": {"storage": "2Ti"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": "/data"}}
        self._make("PersistentVolume", "store", volume)
        bound = {
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": "store"},
        }
        self.kubectl("patch", "pvc", "mindxtrain-store", "-p", json.dumps(bound))
        self.kubectl("patch", "pvc", "mindxtrain-store", "--subresource=status", "-p", '{"status": {"phase": "Bound"}}')
        self.kubectl("create", "secret", "generic", "mindxtrain-hub", "--from-literal=token=hush-hush-hush")
        token = self.kubectl("create", "token", "mindxtrain-runs", "--duration=3h").stdout.strip()
        self.as_role = self.write_kubeconfig("role", token)

    def close(self):
        for program in reversed(list(self.running)):
            self.stop(program)
