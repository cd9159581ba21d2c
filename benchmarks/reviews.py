"""Server CPU per review, and the tail of its latency."""

import json
import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.load import Connection, cpu_seconds, distinct_reviews, exchange, http_request, paced, percentile
from benchmarks.peers import Peer
from testbed.control_plane import ControlPlane
from testbed.webhook import Webhook

ROUNDS = 9
PODS = 2000
IN_FLIGHT = 4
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


def connected(directory: Path, plane: ControlPlane, policy: str) -> Webhook:
    directory.mkdir()
    (directory / "policy.yaml").write_text(policy)
    webhook = Webhook(directory, "--kubeconfig", plane.kubeconfig(), "--policy", directory / "policy.yaml")
    webhook.wait_for()
    return webhook


def run(directory: Path) -> None:
    reviews = distinct_reviews(PODS, NAMESPACES)
    with ControlPlane(directory / "plane") as plane, ExitStack() as stack:
        for name in NAMESPACES:
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        qosgate = stack.enter_context(connected(directory / "default", plane, "mode: enforce"))
        servers: dict[str, tuple[Webhook | Peer, str]] = {
            "OPA": (stack.enter_context(Peer(directory / "opa", "OPA")), "/"),
            "qosgate": (qosgate, "/mutate"),
            "qosgate, 500 entries": (
                stack.enter_context(connected(directory / "long", plane, long_policy())),
                "/mutate",
            ),
            "qosgate, validating": (qosgate, "/validate"),
            "floor": (stack.enter_context(Peer(directory / "floor", "floor")), "/"),
        }
        requests = {path: [http_request(path, each) for each in reviews] for _, path in servers.values()}
        costs, latencies = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
        for round_ in range(ROUNDS + 1):
            for name, (server, path) in servers.items():
                connections = [Connection(server.port, server.trust) for _ in range(IN_FLIGHT)]
                before = cpu_seconds(server)
                answers = exchange(connections, requests[path] * 2)
                cost = (cpu_seconds(server) - before) / len(answers)
                if name not in ("floor", "qosgate, validating") and not all(b'"patch":"W3' in each for each in answers):
                    raise RuntimeError(f"{name} did not patch every pod")
                if round_ == 0:
                    print(f"first sight of each pod: {name} {cost * 1e6:.0f} µs")
                else:
                    costs[name].append(cost)
                    latencies[name] += paced(connections[0], requests[path][:1000], 500)

    print(f"{len(requests['/'][0]):,} bytes a review; medians of {ROUNDS} rounds; latency at 500 a second")
    print(f"{'':24}{'CPU µs':>8}{'(range)':>12}{'of OPA':>8}{'p50 ms':>9}{'p99 ms':>9}{'of OPA':>8}")
    for name, own in costs.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(own, costs["OPA"], strict=True))
        p50, p99 = percentile(latencies[name], 50), percentile(latencies[name], 99)
        spread = f"{min(own) * 1e6:.0f}-{max(own) * 1e6:.0f}"
        print(f"{name:24}{statistics.median(own) * 1e6:8.0f}{spread:>12}{ratio:8.2f}", end="")
        print(f"{p50 * 1e3:9.2f}{p99 * 1e3:9.2f}{p99 / percentile(latencies['OPA'], 99):8.2f}")
    pairs = zip(costs["qosgate, 500 entries"], costs["qosgate"], strict=True)
    print(f"500 overrides and exemptions cost {statistics.median(a / b for a, b in pairs):.2f} times the default")
