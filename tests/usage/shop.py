"""A small cluster and two days of its history, with answers that can be worked out by hand."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from testbed.history import SCRAPE_SECONDS, Life
from tests.builders import autoscaler, container, owned_by, pod, utilization

DAY, MIB = 86_400, 1 << 20
END = int(time.time()) // 300 * 300
MIDDLE, START = END - DAY, END - 2 * DAY
NEW, OLD = "5d8f7c6b4", "79c4bd96f"


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def replica(name, cpu, memory="512Mi/1Gi", suffix="x7k2p", node="node-0", **metadata):
    owner = owned_by("apps/v1", "ReplicaSet", f"{name}-{NEW}", labels={"pod-template-hash": NEW}, **metadata)
    return pod(container(cpu=cpu, memory=memory), name=f"{name}-{NEW}-{suffix}", metadata=owner, nodeName=node)


OBJECTS = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}},
    *(
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": f"node-{n}", "labels": {"karpenter.sh/nodepool": "general"}},
        }
        | {"status": {"allocatable": {"cpu": "4", "memory": "16Gi"}}}
        for n in range(4)
    ),
    replica("api", "250m/500m"),
    replica("api-worker", "6", "4Gi/8Gi"),
    replica("web", "200m"),
    replica("search", "4", "2Gi/4Gi"),
    replica("cart", "100m/110m"),
    replica("mailer", "100m/1"),
    replica("thumbnails", ""),
    pod(
        container(cpu="/2", memory="/4Gi"),
        name="db-0",
        metadata=owned_by("apps/v1", "StatefulSet", "db"),
        nodeName="node-1",
    ),
    autoscaler(utilization("cpu", 60), target="web"),
    autoscaler(utilization("cpu", 150), target="cart"),
    autoscaler(utilization("cpu", 70), target="thumbnails"),
]


def _life(pod_name, cores, start=START, end=END, memory=400 * MIB, throttled=None, **labels):
    labels = {"cluster": "prod", "namespace": "shop", "pod": pod_name, "container": "app", "id": "a", **labels}
    return Life(labels, start, end, cores if callable(cores) else lambda _: cores, memory, throttled)


def series():
    api = replace(_life(f"api-{NEW}-x7k2p", 0.2, MIDDLE, throttled=0.5, job="kubelet"), resets=[MIDDLE + 3600])
    lives = [
        api,
        replace(api, labels={**api.labels, "job": "cadvisor"}),
        _life(f"api-{OLD}-q9z4m", 0.1, end=MIDDLE, throttled=0.1),
        # None of these is api's container.
        _life(api.labels["pod"], 9, throttled=1, container="", id="pod"),
        _life(api.labels["pod"], 9, throttled=1, container="POD", id="pause"),
        _life(api.labels["pod"], 9, throttled=1, cluster="staging", id="b"),
        _life("api-batch-x7k2p", 9, throttled=1),
        _life(f"api-worker-{NEW}-x7k2p", lambda moment: 1.0 if moment % 36_000 < 7200 else 0.25, memory=1000 * MIB),
        _life(f"web-{NEW}-x7k2p", 0.501),
        _life(f"search-{OLD}-q9z4m", 0.4, end=MIDDLE - 900, throttled=0.62),
        _life(f"search-{NEW}-x7k2p", 0.75, MIDDLE - 1200),
        _life(f"cart-{NEW}-x7k2p", 0.05, END - 120, throttled=0.04),
        _life("db-0", 0.5, end=MIDDLE, throttled=0.002),
        _life("db-0", 0.5, MIDDLE + SCRAPE_SECONDS, throttled=0.004, id="restarted"),
        _life("named-by-an-operator", 0.5, end=START + 3600, memory=3000 * MIB),
    ]
    times, here = range(START, START + 3600, SCRAPE_SECONDS), {"cluster": "prod", "namespace": "shop"}
    for life in lives:
        yield from life.series()
    for name, labels in [
        ("kube_pod_owner", {"pod": "named-by-an-operator", "owner_kind": "StatefulSet", "owner_name": "db"}),
        (
            "kube_pod_container_status_last_terminated_reason",
            {"pod": f"api-{OLD}-q9z4m", "container": "app", "reason": "OOMKilled"},
        ),
    ]:
        yield name, here | labels, times, [1] * len(times)
