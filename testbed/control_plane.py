"""A real etcd and kube-apiserver on loopback."""

import json
import secrets
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import httpx

from qosgate.tls.issuing import issue
from testbed.processes import Process, free_port
from testbed.programs import program

Object = dict[str, Any]

_CLUSTER_WIDE = ("Namespace", "Node", "ClusterRole", "Class", "Configuration", "Policy", "PolicyBinding", "APIService")
_USERS = {"admin": "system:masters", "qosgate": "", "stranger": "", "system:node:one": "system:masters"}


def write_certificates(directory: Path) -> ssl.SSLContext:
    """Write a loopback pair and its CA, and return a client's context that trusts them."""
    directory.mkdir(parents=True, exist_ok=True)
    issued = issue(["localhost", "127.0.0.1"], datetime.now(UTC))
    for name, content in zip(("ca.crt", "tls.crt", "tls.key"), issued, strict=True):
        (directory / name).write_bytes(content)
    return ssl.create_default_context(cadata=issued.ca.decode())


def path_of(manifest: Object, *, named: bool = False) -> str:
    version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
    plural = kind.lower().removesuffix("y") + {"y": "ies", "s": "es"}.get(kind[-1], "s")
    is_global = kind.endswith(_CLUSTER_WIDE) or kind == "ClusterRoleBinding"
    scope = "" if is_global else f"/namespaces/{metadata['namespace']}"
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}" + (
        f"/{metadata['name']}" if named else ""
    )


class ControlPlane:
    """Without a controller manager unless one is started, so a quota's status has to be written by hand."""

    def __init__(self, directory: Path, flags: Sequence[str] = ()) -> None:
        self.directory = directory
        self._flags = flags
        self._port, self.etcd_url = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url = f"https://127.0.0.1:{self._port}"
        self.tokens = {user: secrets.token_hex(16) for user in _USERS}
        self._trust = write_certificates(directory)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        lines = [f"{self.tokens[user]},{user},{user}{group and ','}{group}\n" for user, group in _USERS.items()]
        (self.directory / "tokens.csv").write_text("".join(lines))
        peer_url = f"http://127.0.0.1:{free_port()}"
        etcd = [
            *(program("etcd"), "--data-dir", self.directory / "etcd", "--listen-peer-urls", peer_url),
            *("--listen-client-urls", self.etcd_url, "--advertise-client-urls", self.etcd_url),
        ]
        with self._stack as stack:
            stack.enter_context(Process(etcd, self.directory / "etcd.log"))
            self.http = stack.enter_context(self.client("admin"))
            self.start_api_server()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start_api_server(self) -> None:
        certificate, key = self.directory / "tls.crt", self.directory / "tls.key"
        command = [
            *(program("kube-apiserver"), "--etcd-servers", self.etcd_url, "--secure-port", self._port),
            *("--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none"),
            *("--tls-cert-file", certificate, "--tls-private-key-file", key, "--authorization-mode", "RBAC"),
            *("--token-auth-file", self.directory / "tokens.csv", "--service-cluster-ip-range", "127.96.0.0/24"),
            *("--service-account-key-file", certificate, "--service-account-signing-key-file", key),
            *("--service-account-issuer", self.url, "--disable-admission-plugins", "ServiceAccount"),
            *("--allow-privileged", *self._flags),
        ]
        self.api_server = self._stack.enter_context(Process(command, self.directory / "kube-apiserver.log"))
        self.api_server.wait_until(lambda: self.http.get("/readyz").is_success)

    def controller_manager(self, controllers: str, *flags: str) -> Process:
        command = [program("kube-controller-manager"), "--kubeconfig", self.kubeconfig(), "--controllers", controllers]
        return Process(
            [*command, "--leader-elect=false", "--secure-port=0", *flags], self.directory / "controllers.log"
        )

    def client(self, user: str) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        return httpx.Client(base_url=self.url, verify=self._trust, headers=headers, timeout=60, trust_env=False)

    def kubeconfig(self, user: str = "admin", *, token: str = "", url: str = "") -> Path:
        cluster = {"server": url or self.url, "certificate-authority": str(self.directory / "ca.crt")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token or self.tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        path = self.directory / f"{user}-{secrets.token_hex(4)}.kubeconfig"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        return path

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig(), "--cache-dir", self.directory / "cache"]
        return subprocess.run([*map(str, command), *arguments], input=stdin, capture_output=True, text=True)

    def submit(self, manifest: Object, *, dry_run: bool = False) -> httpx.Response:
        return self.http.post(path_of(manifest), json=manifest, params={"dryRun": "All"} if dry_run else {})

    def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        created = _checked(self.submit(manifest, dry_run=dry_run))
        if manifest["kind"] == "ResourceQuota" and not dry_run:
            hard = created["spec"]["hard"]
            created["status"] = {"hard": hard, "used": dict.fromkeys(hard, "0")}
            return _checked(self.http.put(f"{path_of(created, named=True)}/status", json=created))
        return created

    def patch(self, manifest: Object, patch: Object, subresource: str = "") -> httpx.Response:
        path = path_of(manifest, named=True) + (subresource and f"/{subresource}")
        return self.http.patch(path, json=patch, headers={"Content-Type": "application/strategic-merge-patch+json"})

    def get(self, path: str) -> Object:
        return _checked(self.http.get(path))

    def delete(self, manifest: Object) -> None:
        _checked(self.http.delete(path_of(manifest, named=True)))


def _checked(response: httpx.Response) -> Object:
    if not response.is_success:
        raise RuntimeError(f"{response.request.method} {response.url.path}: {response.status_code} {response.text}")
    return dict(response.json())
