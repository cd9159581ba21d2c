"""`top` on a real API server with 500 nodes, and with a fifth of that. The kubelets are a stand-in."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.commands import measure
from benchmarks.load import distinct_reviews
from testbed.control_plane import ControlPlane
from testbed.kubelets import Cgroup, StandIn, stand_in_kubelets

SIZES = (100, 500)
PODS_A_NODE, REPLICAS, NAMESPACES, WAIT = 30, 5, 100, 30


def run(directory: Path) -> None:
    [review] = distinct_reviews(1)
    spec = review["request"]["object"]["spec"]
    spec["containers"].append(spec["containers"][0] | {"name": "proxy", "ports": []})
    del spec["initContainers"]
    with ControlPlane(directory) as plane, stand_in_kubelets(plane) as stand_in, ThreadPoolExecutor(4) as pool:
        stand_in.pad_to_pods = PODS_A_NODE
        for number in range(NAMESPACES):
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{number}"}})
        for done, size in zip((0, *SIZES), SIZES, strict=False):
            list(
                pool.map(plane.create, (each for node in range(done, size) for each in _objects(node, spec, stand_in)))
            )
            result, seconds, mib = measure("top", "-A", f"--seconds={WAIT}", "--kubeconfig", stand_in.kubeconfig)
            measured = sum(each["measuredPods"] for each in result["containers"])
            print(
                f"top, {size} nodes with pages of {stand_in.page_bytes / 1e6:.1f} MB, {size * PODS_A_NODE:,} pods and "
                f"{measured:,} containers measured: {seconds - WAIT:.1f} s beyond the wait, {mib:.0f} MiB"
            )


def _objects(number: int, spec: dict[str, Any], stand_in: StandIn) -> list[dict[str, Any]]:
    node = f"node-{number}"
    found = [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}, "status": {"allocatable": {"cpu": "16"}}}]
    for index in range(number * PODS_A_NODE, (number + 1) * PODS_A_NODE):
        workload = index // REPLICAS
        name, namespace, labels = f"service-{workload}", f"team-{workload % NAMESPACES}", {"app": f"service-{workload}"}
        if index % REPLICAS == 0:
            template = {"metadata": {"labels": labels}, "spec": spec}
            own = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
            metadata = {"name": name, "namespace": namespace}
            found.append({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": own})
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": True}
        pod = f"{name}-{index % REPLICAS}"
        owned = {"name": pod, "namespace": namespace, "labels": labels, "ownerReferences": [owner]}
        found.append({"apiVersion": "v1", "kind": "Pod", "metadata": owned, "spec": spec | {"nodeName": node}})
        stand_in.cgroups[node] += [
            Cgroup(namespace, pod, each["name"], throttled=workload % 40 / 100) for each in spec["containers"]
        ]
    return found
