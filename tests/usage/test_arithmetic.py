from datetime import timedelta

import pytest

from qosgate.engine.facts import Snapshot
from qosgate.kube.node import Node
from qosgate.kube.pod import from_builtins
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import Workload
from qosgate.policy.loading import load_policy
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History, Run
from qosgate.usage.ownership import Ownership
from qosgate.usage.report import build_report
from qosgate.usage.sizing import Sizing
from qosgate.usage.window import Window
from tests.builders import NOW, container, pod

LONG = "a-deployment-with-a-name-that-is-nearly-as-long-as-can"


@pytest.mark.parametrize(("memory_used", "nodes_freed", "held_by"), [(8, 7, "CPU"), (96, 3, "memory")])
def test_465_cores_with_a_p95_of_120_at_twice_the_peak_free_225(memory_used, nodes_freed, held_by):
    scan, history = ClusterScan(load_policy(b""), Snapshot(), NOW), History(Window(NOW - timedelta(days=1), NOW))
    pods, nodes = [], []
    for number in range(15):
        size = {"allocatable": {"cpu": "32", "memory": "128Gi"}}
        nodes.append(from_builtins({"metadata": {"name": f"n{number}"}, "status": size}, Node))
        running = from_builtins(
            pod(container(cpu="31", memory="100Gi"), name=f"p{number}", nodeName=f"n{number}"), RunningPod
        )
        pods.append((Workload("Deployment", "shop", "api", running), running))
        scan.add(pods[-1][0])
        run = Run(memory_peak=memory_used * 2**30, cpu=[2] * 200 + [8] * 88, cpu_points=range(288))
        history.runs["shop", ("Deployment", "api"), "app"][f"p{number}"] = run
    totals = build_report(scan, pods, nodes, [history], Sizing(1, 0, timedelta(days=1)), [], None).capacity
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
