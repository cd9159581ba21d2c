"""The time to relief and to undo, on a real API server with real controllers. The kubelet is a stand-in."""

import subprocess
import time
from pathlib import Path

from testbed.control_plane import ControlPlane, Object
from testbed.pod_runner import running_pods
from testbed.processes import eventually
from testbed.webhook import QOSGATE, installed

REPLICAS = 3
FLEETS = ((50, 5), (200, 20), (200, 1))
"""Workloads, and the namespaces that they are in."""

_POLICY = Path(__file__).parent.parent / "examples/rollout.yaml"


def run(directory: Path) -> None:
    for number, (workloads, namespaces) in enumerate(FLEETS):
        _measure(directory / str(number), workloads, namespaces)


def _measure(directory: Path, workloads: int, namespaces: int) -> None:
    limits: dict[str, str | None] = {}
    changed_at = 0.0

    def note(_: str, pod: Object) -> None:
        nonlocal changed_at
        [status] = pod["status"].get("containerStatuses") or [{}]
        limit = status.get("resources", {}).get("limits", {}).get("cpu")
        if limits.get(pod["metadata"]["uid"]) != limit:
            limits[pod["metadata"]["uid"]], changed_at = limit, time.monotonic()

    def timed(limit: str, *arguments: str) -> str:
        start, options = time.monotonic(), ["-A", "--yes", "--policy-configmap=qosgate/policy"]
        command = [QOSGATE, "rollout", *arguments, *options, "--kubeconfig", plane.kubeconfig()]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        if list(limits.values()) != [limit] * workloads * REPLICAS:
            raise RuntimeError(f"not every pod has {limit}")
        return f"after {changed_at - start:.1f} s, and ends after {time.monotonic() - start:.1f} s"

    with (
        ControlPlane(directory / "plane") as plane,
        installed(directory / "webhook", plane) as webhook,
        plane.controller_manager("deployment,replicaset", "--kube-api-qps=500", "--kube-api-burst=500"),
        running_pods(plane, note),
    ):
        webhook.set_policy(_POLICY.read_text())
        for number in range(namespaces):
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{number}"}})
        for number in range(workloads):
            plane.create(_deployment(f"service-{number}", f"team-{number % namespaces}"))
        eventually(lambda: list(limits.values()) == ["200m"] * workloads * REPLICAS, 300)
        print(f"{workloads} workloads of {REPLICAS} pods in {namespaces} namespaces:")
        print(f"  start --no-restart has raised the last pod {timed('990m', 'start', '--no-restart')}")
        print(f"  undo has restored the last pod {timed('200m', 'undo')}", flush=True)


def _deployment(name: str, namespace: str) -> Object:
    resources = {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"}}
    spec = {"containers": [{"name": "app", "image": "example.com/app:1", "resources": resources}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}, "template": template},
    }
