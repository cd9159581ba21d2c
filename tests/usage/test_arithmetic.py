from datetime import timedelta

import pytest

from qosgate.engine.facts import Snapshot
from qosgate.kube.node import Node
from qosgate.kube.pod import Metadata, from_builtins
from qosgate.kube.running import RunningPod
from qosgate.policy.loading import load_policy
from qosgate.preview.census import Census
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History, Run
from qosgate.usage.ownership import Ownership
from qosgate.usage.report import ClusterView, ReportOptions, build_report
from qosgate.usage.sizing import Sizing
from qosgate.usage.window import Window
from tests.builders import NOW, container, owned_by, pod

LONG = "a-deployment-with-a-name-that-is-nearly-as-long-as-can"


@pytest.mark.parametrize(("memory_used", "nodes_freed", "held_by"), [(8, 7, "CPU"), (96, 3, "memory")])
def test_465_cores_with_a_p95_of_120_at_twice_the_peak_free_225(memory_used, nodes_freed, held_by):
    scan, history = ClusterScan(load_policy(b""), Snapshot(), NOW), History(Window(NOW - timedelta(days=1), NOW))
    census, pods, nodes = Census([], []), [], []
    running_metadata = owned_by("apps/v1", "ReplicaSet", "api-1", namespace="shop", labels={"pod-template-hash": "1"})
    for number in range(15):
        size = {"allocatable": {"cpu": "32", "memory": "128Gi"}}
        nodes.append(from_builtins({"metadata": {"name": f"n{number}"}, "status": size}, Node))
        running = from_builtins(
            pod(container(cpu="31", memory="100Gi"), name=f"p{number}", nodeName=f"n{number}"), RunningPod
        )
        running.metadata = from_builtins(running_metadata | {"name": f"p{number}"}, Metadata)
        pods.append((census.add(running), running))
        run = Run(memory_peak=memory_used * 2**30, cpu=[2] * 200 + [8] * 88, cpu_points=range(288))
        history.runs["shop", ("Deployment", "api"), "app"][f"p{number}"] = run
    scan.judge(census.workloads)
    totals = build_report(
        scan, ClusterView("", pods, nodes), [history], ReportOptions(Sizing(1, 0, timedelta(days=1)))
    ).capacity
    assert (totals.cpu_requested, totals.cpu_used_p95, totals.cores_freed) == (465, 120, 225)
    assert (totals.pools[0].nodes_freed, totals.pools[0].held_by) == (nodes_freed, held_by)


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("api-79c4bd96f-q9z4m", "api"),
        ("api-worker-79c4bd96f-q9z4m", "api-worker"),
        ("api-worker-q9z4m", None),
        ("api-https-q9z4m", "api-https"),
        ("api-db-3", "api-db"),
        ("api-3", None),
        ("nightly-29123456-q9z4m", "nightly"),
        (f"{LONG}-79cq9z4m", LONG),
    ],
)
def test_an_earlier_pod_is_known_by_its_name(name, owner):
    kinds = {"api-https": "DaemonSet", "api-db": "StatefulSet", "nightly": "CronJob"}
    running = {f"{each}!": (kinds.get(each, "Deployment"), each) for each in ("api", "api-worker", LONG, *kinds)}
    assert (Ownership(running, {}).of(name) or (None, None))[1] == owner
