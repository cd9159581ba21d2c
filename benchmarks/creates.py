"""Latency that admission adds to creating a pod on a real API server, and how soon an edit takes effect."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.load import distinct_reviews
from benchmarks.peers import CEL_FLAGS, Peer, cel_policy, only_in
from testbed.control_plane import ControlPlane, Object
from testbed.processes import eventually
from testbed.webhook import POLICY_CONFIGMAP, InstalledWebhook, registration

PODS = 1000
CONTENDERS = ("nothing", "both-qosgate-calls", "cel", "opa")


def run(directory: Path) -> None:
    pods = [review["request"]["object"] for review in distinct_reviews(PODS)]

    def addressed(pod: Object, namespace: str) -> Object:
        metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
        return {**pod, "metadata": {**metadata, "namespace": namespace}}

    def is_freed(namespace: str) -> bool:
        response = plane.submit(addressed(pods[0], namespace), dry_run=True)
        return response.is_success and "cpu" not in response.json()["spec"]["containers"][0]["resources"]["limits"]

    with ControlPlane(directory / "plane", CEL_FLAGS) as plane, Peer(directory / "opa", "OPA") as opa:
        for name in (*CONTENDERS, "qosgate"):
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        plane.create({**POLICY_CONFIGMAP, "data": {"policy.yaml": "mode: enforce"}})
        with InstalledWebhook(directory / "qosgate", plane) as webhook:
            webhook.wait_for()
            ours, ca = CONTENDERS[1], webhook.directory / "ca.crt"
            for manifest in (
                registration("Validating", "qosgate", f"{webhook.url}/validate", ca, ["pods"], **only_in(ours)),
                registration("Mutating", "qosgate", f"{webhook.url}/mutate", ca, ["pods"], **only_in(ours)),
                registration("Mutating", "opa", opa.url, opa.directory / "ca.crt", ["pods"], **only_in("opa")),
                *cel_policy("cel"),
            ):
                plane.create(manifest)
            eventually(lambda: all(map(is_freed, CONTENDERS[1:])), 60)
            times = defaultdict(list)
            for number, pod in enumerate(pods):
                for name in CONTENDERS[number % 4 :] + CONTENDERS[: number % 4]:
                    manifest, start = addressed(pod, name), time.perf_counter()
                    plane.submit(manifest).raise_for_status()
                    times[name].append(time.perf_counter() - start)

            plain = statistics.median(times.pop("nothing"))
            added = {name: statistics.median(values) - plain for name, values in times.items()}
            print(f"a create takes {plain * 1e3:.2f} ms with no admission (median of {PODS:,})")
            for name, seconds in added.items():
                print(f"{name:20} adds {seconds * 1e3:.2f} ms, {seconds / added['cel']:.2f} of CEL's")

            def delay(change: Callable[[], object], freed: bool) -> float:
                start = time.perf_counter()
                change()
                eventually(lambda: is_freed(ours) == freed)
                return time.perf_counter() - start

            quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q", "namespace": ours}}
            delays = [
                delay(lambda: plane.submit({**quota, "spec": {"hard": {"limits.cpu": "1M"}}}), False),
                delay(lambda: plane.delete(quota), True),
                delay(lambda: plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": "mode: audit"}}), False),
            ]
            print("in force after: new quota {:.2f} s, deleted quota {:.2f} s, policy edit {:.2f} s".format(*delays))
