"""A report on an imagined cluster, with generated history. It goes through the same engine as a real one."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from qosgate.engine.evaluate import evaluate
from qosgate.engine.facts import Snapshot
from qosgate.kube.node import Node
from qosgate.kube.pod import from_builtins
from qosgate.kube.quota import Quota
from qosgate.kube.running import RunningPod
from qosgate.patching.documents import apply_edits
from qosgate.patching.edits import pod_edits
from qosgate.policy.loading import load_policy
from qosgate.preview.census import Census
from qosgate.preview.scan import ClusterScan
from qosgate.usage.history import History, Run
from qosgate.usage.report import ClusterView, Report, ReportOptions, build_report
from qosgate.usage.window import Window

_TEAMS = ("checkout", "search", "payments", "catalog", "identity", "shipping", "media", "analytics")
_SERVICES = ("api", "web", "worker", "gateway", "cache", "indexer", "scheduler", "notifier", "importer", "db")
_MIB = 1 << 20
_PERIODS_A_SECOND = 10


def sample_report(settings: ReportOptions, *, is_rolled_out: bool = True, teams: int = len(_TEAMS)) -> Report:
    random, now = Random(7), datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    names = [*_TEAMS[:teams], *(f"{_TEAMS[number % len(_TEAMS)]}-{number}" for number in range(len(_TEAMS), teams))]
    quota = {"metadata": {"name": "budget", "namespace": names[-1]}, "spec": {"hard": {"limits.cpu": "60"}}}
    scan = ClusterScan(load_policy(b"mode: enforce"), Snapshot([from_builtins(quota, Quota)]), now)
    history, census = History(Window(now - timedelta(days=7), now)), Census([], [])
    view = ClusterView("a sample cluster", nodes=[_node(number) for number in range(2 * teams)])
    for number, namespace in enumerate(names):
        moment = int(history.window.points * (0.35 + 0.3 * number / teams))
        for service in _SERVICES:
            request, load = random.choice([100, 250, 500, 1000]), random.uniform(0.2, 1.1)
            for replica in range(random.randint(1, 3)):
                manifest = _pod(namespace, service, replica, request, f"node-{random.randrange(2 * teams)}")
                pod = from_builtins(manifest, RunningPod)
                changes = (
                    evaluate(pod, scan.policy, scan.snapshot.facts(namespace), now).changes if is_rolled_out else ()
                )
                apply_edits(manifest, pod_edits(pod, changes))
                pod = from_builtins(manifest, RunningPod)
                view.pods.append((census.add(pod), pod))
                run = _run(
                    random,
                    history.window,
                    request * load**2 / 1500,
                    max(load - 0.62, 0) ** 1.3,
                    moment if changes else None,
                )
                if (number, service, replica) == (1, "indexer", 0) and changes:
                    run.restarts = run.oom_kills = [moment + 200, moment + 450, moment + 700]
                    run.was_oom_killed = True
                history.runs[namespace, ("StatefulSet", service), "app"][pod.metadata.name] = run
    scan.judge(census.workloads)
    return replace(build_report(scan, view, [history], settings), is_sample=True)


def _node(number: int) -> Node:
    metadata = {"name": f"node-{number}", "labels": {"karpenter.sh/nodepool": "general"}}
    return from_builtins({"metadata": metadata, "status": {"allocatable": {"cpu": "8", "memory": "32Gi"}}}, Node)


def _pod(namespace: str, service: str, replica: int, request: int, node: str) -> dict[str, Any]:
    limits = {"cpu": f"{request if service == 'db' else 2 * request}m", "memory": "1Gi"}
    requests = {"cpu": f"{request}m", "memory": "1Gi" if service == "db" else "768Mi"}
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": service, "controller": True}
    return {
        "metadata": {"name": f"{service}-{replica}", "namespace": namespace, "ownerReferences": [owner]},
        "spec": {
            "nodeName": node,
            "containers": [{"name": "app", "resources": {"requests": requests, "limits": limits}}],
        },
    }


def _run(random: Random, window: Window, cores: float, throttled: float, freed_at: int | None) -> Run:
    def daily(point: int) -> float:
        return 1 + 0.3 * math.sin(point * window.step / 86_400 * math.tau)

    last = window.points - 1 if freed_at is None else freed_at
    points = range(window.points)
    cpu = [cores * daily(point) * (1 if point <= last else 1 + throttled / 2) for point in points]
    periods = last * window.step * _PERIODS_A_SECOND
    strides = range((window.points - 1) % window.stride, last + 1, window.stride)
    return Run(
        periods=periods,
        throttled_periods=periods * throttled,
        memory_peak=random.uniform(200, 620) * _MIB,
        cpu=cpu,
        cpu_points=points,
        limited_until=last,
        throttling=[(point, throttled * daily(point)) for point in strides],
        # A probe that is throttled times out.
        restarts=list(range(60, last, int(window.points / (16 * throttled)))) if throttled > 0.1 else [],
    )
