"""`qosgate serve` as a child process, and its registration with a control plane."""

import base64
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from qosgate.policy.loading import load_policy
from testbed.control_plane import ControlPlane, Object, write_certificates
from testbed.processes import Process, eventually, free_port

QOSGATE = Path(sys.executable).with_name("qosgate")
BYPASS_LABEL = "testbed/bypass"
POLICY_CONFIGMAP: Object = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"namespace": "qosgate", "name": "policy"},
}


class Webhook(Process):
    def __init__(self, directory: Path, *options: object, stdout: int | None = None) -> None:
        self.directory = directory
        self.trust = write_certificates(directory)
        self.port, self.metrics_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, verify=self.trust, timeout=60, trust_env=False)
        ports = ("--port", self.port, "--metrics-port", self.metrics_port)
        super().__init__(
            [QOSGATE, "serve", "--tls-dir", directory, *ports, *options], directory / "qosgate.log", stdout
        )

    def stop(self) -> None:
        self.http.close()
        super().stop()

    def wait_for(self, probe: str = "/readyz") -> None:
        self.wait_until(lambda: self.http.get(probe).is_success)

    def wait_for_policy(self, policy: str) -> None:
        wanted = load_policy(policy.encode()).hash
        eventually(lambda: self.metric("qosgate_policy_info", hash=wanted))

    def metrics(self) -> str:
        with httpx.Client(verify=self.trust, trust_env=False) as client:
            return client.get(f"http://127.0.0.1:{self.metrics_port}/metrics").text

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def events(self, **fields: object) -> list[Object]:
        lines = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [line for line in lines if all(line.get(key) == value for key, value in fields.items())]


class InstalledWebhook(Webhook):
    """Watches a control plane, and is called by it."""

    def __init__(self, directory: Path, plane: ControlPlane, *options: object) -> None:
        self.plane = plane
        super().__init__(
            directory, "--kubeconfig", plane.kubeconfig(), "--policy-configmap", "qosgate/policy", *options
        )

    def set_policy(self, policy: str) -> None:
        self.plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": policy}}).raise_for_status()
        self.wait_for_policy(policy)


@contextmanager
def offline(directory: Path, policy: str, *options: object, stdout: int | None = None) -> Iterator[Webhook]:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "policy.yaml").write_text(policy)
    with Webhook(directory, "--offline", "--policy", directory / "policy.yaml", *options, stdout=stdout) as webhook:
        webhook.wait_for()
        yield webhook


@contextmanager
def installed(directory: Path, plane: ControlPlane, *options: object) -> Iterator[InstalledWebhook]:
    """Registered more widely than the chart does, and to fail closed, so that any fault shows."""
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "qosgate"}})
    plane.create({**POLICY_CONFIGMAP, "data": {"policy.yaml": ""}})
    with InstalledWebhook(directory, plane, *options) as webhook:
        webhook.wait_for()
        ca = directory / "ca.crt"
        plane.create(registration("Mutating", "zz-qosgate", f"{webhook.url}/mutate", ca, ["pods", "pods/*"]))
        plane.create(registration("Validating", "zz-qosgate", f"{webhook.url}/validate", ca, ["*/*"]))
        probe = {**POLICY_CONFIGMAP, "kind": "Pod", "spec": {"containers": [{"name": "probe", "image": "probe"}]}}
        for endpoint in ("mutate", "validate"):
            eventually(
                lambda endpoint=endpoint: (  # type: ignore[misc]
                    plane.submit(probe, dry_run=True)
                    and webhook.metric("qosgate_reviews_total", endpoint=endpoint, dry_run="true")
                )
            )
        yield webhook


def registration(kind: str, name: str, url: str, ca: Path, resources: list[str], **more: Any) -> Object:
    rule = {"apiGroups": ["", "apps", "batch"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"]}
    hook = {
        "name": f"{kind.lower()}.{name}.test",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(ca.read_bytes()).decode()},
        "rules": [{**rule, "resources": resources, "scope": "Namespaced"}],
        "objectSelector": {"matchExpressions": [{"key": BYPASS_LABEL, "operator": "DoesNotExist"}]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        **({"reinvocationPolicy": "IfNeeded"} if kind == "Mutating" else {}),
        **more,
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [hook],
    }


def edit_webhooks(plane: ControlPlane, edit: Callable[[Object], object]) -> None:
    """Each of the chart's, while the server may be writing their caBundle."""

    def try_once(kind: str) -> bool:
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/zz-qosgate"
        configuration = plane.get(path)
        for hook in configuration["webhooks"]:
            edit(hook)
        return plane.http.put(path, json=configuration).is_success

    eventually(lambda: try_once("mutating"))
    eventually(lambda: try_once("validating"))
