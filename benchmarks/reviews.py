"""Server CPU per review, and the tail of its latency."""

import base64
import gc
import json
import platform
import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import jsonpatch

from benchmarks.load import (
    Connection,
    cpu_seconds,
    distinct_reviews,
    exchange,
    http_request,
    paced,
    percentile,
    replicas_of,
)
from benchmarks.peers import Peer
from testbed.control_plane import ControlPlane, Object
from testbed.webhook import Webhook

ROUNDS = 7
PODS = 2000
PACED = 250
WORKLOADS = 20
IN_FLIGHT = 8
NAMESPACES = [f"team-{number}" for number in range(50)]


def long_policy() -> str:
    """250 overrides and 250 exemptions, of every kind of match. Some of each apply to the pods."""
    overrides, exemptions = [], []
    for number in range(250):
        match = [
            {"namespaces": [f"team-{number}", f"project-{number}-*"]},
            {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": f"team-{number}"}}},
            {"podSelector": {"matchLabels": {"app": f"service-{number}"}}},
        ][number % 3]
        overrides.append({"match": match, "rules": {"requests": {"defaults": {"cpu": f"{number + 1}m"}}}})
        scope = [match, {"images": [f"*/legacy-{number}:*"]}, {"containers": [f"agent-{number}-*"]}][number // 3 % 3]
        rule = "bounds" if scope is match else "cpuLimit"
        exemptions.append({"match": scope, "rules": [rule], "expires": "9000-01-01"})
    return json.dumps({"mode": "enforce", "overrides": overrides, "exemptions": exemptions})


def connected(directory: Path, plane: ControlPlane, policy: str, *options: str) -> Webhook:
    directory.mkdir()
    (directory / "policy.yaml").write_text(policy)
    webhook = Webhook(directory, "--kubeconfig", plane.kubeconfig(), "--policy", directory / "policy.yaml", *options)
    webhook.wait_for()
    return webhook


def as_patched(review: Object, answer: bytes) -> Object:
    patch = json.loads(base64.b64decode(json.loads(answer)["response"]["patch"]))
    return review | {
        "request": review["request"] | {"object": jsonpatch.apply_patch(review["request"]["object"], patch)}
    }


def run(directory: Path) -> None:
    costs, latencies = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)

    def measure(name: str, server: Webhook | Peer, path: str, reviews: list[Object]) -> list[bytes]:
        requests = [http_request(path, each) for each in reviews]
        connections = [Connection(server.port, server.trust) for _ in range(IN_FLIGHT)]
        before = cpu_seconds(server)
        answers = exchange(connections, requests[:PODS])
        costs[name].append((cpu_seconds(server) - before) / PODS)
        latencies[name] += paced(connections[0], requests[PODS:], 500)
        if not any(word in name for word in ("floor", "validating", "audit")) and not all(
            b'"patch":"W3' in each for each in answers
        ):
            raise RuntimeError(f"{name} did not patch every pod")
        return answers

    with ControlPlane(directory / "plane") as plane, ExitStack() as stack:
        for name in NAMESPACES:
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        opa, floor = (stack.enter_context(Peer(directory / name, name)) for name in ("OPA", "floor"))
        qosgate, long, audit = (
            stack.enter_context(connected(directory / str(number), plane, policy))
            for number, policy in enumerate(["mode: enforce", long_policy(), "mode: audit"])
        )
        gc.disable()  # A pause of the client's would count as latency.
        stack.callback(gc.enable)
        for round_ in range(ROUNDS):
            new = distinct_reviews(PODS + PACED, NAMESPACES, first=round_ * (PODS + PACED))
            measure("OPA", opa, "/", new)
            answers = measure("mutating, never seen", qosgate, "/mutate", new)
            measure("mutating, a replica", qosgate, "/mutate", replicas_of(new[:WORKLOADS], len(new)))
            patched = list(map(as_patched, new, answers))
            measure("validating, never seen", qosgate, "/validate", patched + patched[:PACED])
            measure("validating, a replica", qosgate, "/validate", replicas_of(patched[:WORKLOADS], len(new)))
            measure("mutating, 500 entries", long, "/mutate", new)
            measure("mutating, in audit", audit, "/mutate", new)
            measure("floor", floor, "/", new)

    size = len(http_request("/", new[0]))
    print(f"Python {platform.python_version()}; {size:,} bytes a review; medians of {ROUNDS} rounds")
    print(f"{'':24}{'CPU µs':>8}{'of OPA':>8}{'(range)':>12}{'p50 ms':>9}{'p99 ms':>9}{'of OPA':>8}")
    for name, own in costs.items():
        ratios = [ours / theirs for ours, theirs in zip(own, costs["OPA"], strict=True)]
        p50, p99 = percentile(latencies[name], 50), percentile(latencies[name], 99)
        spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
        print(f"{name:24}{statistics.median(own) * 1e6:8.0f}{statistics.median(ratios):8.2f}{spread:>12}", end="")
        print(f"{p50 * 1e3:9.2f}{p99 * 1e3:9.2f}{p99 / percentile(latencies['OPA'], 99):8.2f}")
