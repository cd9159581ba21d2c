"""Latency that admission adds to creating a pod on a real API server, and how soon an edit takes effect."""

import gc
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.load import Connection, distinct_reviews, http_request, paced
from benchmarks.peers import CEL_FLAGS, Peer, cel_policy, only_in
from qosgate.policy.loading import load_policy
from testbed.control_plane import ControlPlane, Object
from testbed.processes import eventually
from testbed.webhook import POLICY_CONFIGMAP, InstalledWebhook, registration

PODS = 1000
CONTENDERS = ("nothing", "both-qosgate-calls", "cel", "opa", "under-a-default")


def run(directory: Path) -> None:
    pods = [review["request"]["object"] for review in distinct_reviews(PODS)]
    gc.freeze()  # A pause of the client's would count as latency.

    def addressed(pod: Object, namespace: str) -> Object:
        metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
        return {**pod, "metadata": {**metadata, "namespace": namespace}}

    def is_freed(namespace: str) -> bool:
        response = plane.submit(addressed(pods[0], namespace), dry_run=True)
        # The app is a JVM, whose limit qosgate raises.
        stored = response.json()["spec"]["containers"][0] if response.is_success else None
        return stored is not None and stored["resources"]["limits"].get("cpu") in (None, "2400m")

    with ControlPlane(directory / "plane", CEL_FLAGS) as plane, Peer(directory / "opa", "OPA") as opa:
        for name in (*CONTENDERS, "qosgate"):
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        plane.create({**POLICY_CONFIGMAP, "data": {"policy.yaml": "mode: enforce"}})
        with InstalledWebhook(directory / "qosgate", plane, "--pod-events") as webhook:
            webhook.wait_for()
            ours, ca = CONTENDERS[1], webhook.directory / "ca.crt"
            for manifest in (
                registration("Validating", "qosgate", f"{webhook.url}/validate", ca, ["pods"], **only_in(ours)),
                registration("Mutating", "qosgate", f"{webhook.url}/mutate", ca, ["pods"], **only_in(ours)),
                registration("Mutating", "opa", opa.url, opa.directory / "ca.crt", ["pods"], **only_in("opa")),
                *(
                    registration(kind, "qosgate-2", f"{webhook.url}/{path}", ca, ["pods"], **only_in(CONTENDERS[4]))
                    for kind, path in (("Validating", "validate"), ("Mutating", "mutate"))
                ),
                {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual", "namespace": CONTENDERS[4]}}
                | {"spec": {"limits": [{"type": "Container", "default": {"cpu": "300m"}}]}},
                *cel_policy("cel"),
            ):
                plane.create(manifest)
            eventually(lambda: all(map(is_freed, CONTENDERS[1:])), 60)
            times = defaultdict(list)
            for number, pod in enumerate(pods):
                for name in CONTENDERS[number % 5 :] + CONTENDERS[: number % 5]:
                    manifest, start = addressed(pod, name), time.perf_counter()
                    plane.submit(manifest).raise_for_status()
                    times[name].append(time.perf_counter() - start)

            plain = statistics.median(times.pop("nothing"))
            added = {name: statistics.median(values) - plain for name, values in times.items()}
            print(f"a create takes {plain * 1e3:.2f} ms with no admission (median of {PODS:,})")
            for name, seconds in added.items():
                print(f"{name:20} adds {seconds * 1e3:.2f} ms, {seconds / added['cel']:.2f} of CEL's")

            dropped = webhook.metric("qosgate_events_dropped_total")
            events = len(plane.get(f"/api/v1/namespaces/{ours}/events")["items"])
            print(f"{events:,} Events written for those pods, {dropped:.0f} dropped")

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
            _reload(plane, webhook)


def _reload(plane: ControlPlane, webhook: InstalledWebhook) -> None:
    """Reviews go on while a policy of 2,000 overrides is checked and loaded."""
    overrides = [
        {"match": {"namespaces": [f"team-{n}"]}, "rules": {"requests": {"defaults": {"cpu": f"{n + 1}m"}}}}
        for n in range(2000)
    ]
    policy = json.dumps({"mode": "enforce", "overrides": overrides})
    start = time.perf_counter()
    wanted, loading = load_policy(policy.encode()).hash, time.perf_counter() - start
    requests = [http_request("/mutate", each) for each in distinct_reviews(100)] * 10
    gc.freeze()
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(paced, Connection(webhook.port, webhook.trust), requests, 200)
        plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": policy}}).raise_for_status()
        slowest = max(load.result())
    if not webhook.metric("qosgate_policy_info", hash=wanted):
        raise RuntimeError("the load ended before the policy was in force")
    print(f"2,000 overrides take {loading:.2f} s to load; the slowest review meanwhile took {slowest * 1e3:.0f} ms")
