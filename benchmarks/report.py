"""`report` on 2,000 containers with a week of history."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.commands import measure
from testbed.control_plane import ControlPlane, Object
from testbed.history import SCRAPE_SECONDS, Life, backfill
from testbed.prometheus import Prometheus

PODS = 1000
NAMESPACES = 20
CONTAINERS = ("app", "proxy")
DAY = 86_400


def _pod(number: int) -> Object:
    size = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "2Gi"}}
    name = f"s{number // (2 * NAMESPACES)}"
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": "1", "controller": True}
    metadata = {"name": f"{name}-{number}", "namespace": f"n{number % NAMESPACES}", "ownerReferences": [owner]}
    containers = [{"name": each, "image": each, "resources": size} for each in CONTAINERS]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}}


def run(directory: Path) -> None:
    end, pods = int(time.time()) // SCRAPE_SECONDS * SCRAPE_SECONDS, list(map(_pod, range(PODS)))

    def name_on(day: int, pod: Object) -> str:
        """Every pod is replaced daily, so the week holds seven times as many as run now."""
        return f"{pod['metadata']['name']}{'' if day == 0 else f'0000{day}'}"

    lives = [
        Life(
            {"namespace": pod["metadata"]["namespace"], "pod": name_on(day, pod), "container": name},
            *(end - (day + 1) * DAY, end - day * DAY, lambda moment: 0.2 + 0.1 * math.sin(moment / 13_751), 3e8),
            throttled=number % 4 * 0.05,
        )
        for number, pod in enumerate(pods)
        for name in CONTAINERS
        for day in range(7)
    ]
    print(f"backfilling {len(lives) * 4 * DAY // SCRAPE_SECONDS:,} samples, which takes 10 GB for a while", flush=True)
    backfill(directory, (series for life in lives for series in life.series()))
    with ControlPlane(directory / "plane") as plane, Prometheus(directory, []) as prometheus:
        for number in range(NAMESPACES):
            plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"n{number}"}})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(plane.create, pods))
        options = ["--prometheus", prometheus.url, "--until", datetime.fromtimestamp(end, UTC).isoformat()]
        result, seconds, mib = measure("report", "-A", "--kubeconfig", plane.kubeconfig(), *options)
    measured = sum(
        workload["pods"]
        for workload in result["workloads"]
        for each in workload["usage"]
        if each["seconds"] > 6.9 * DAY
    )
    print(f"report, {measured:,} containers with 7 days at one sample a minute: {seconds:.0f} s, {mib:.0f} MiB")
