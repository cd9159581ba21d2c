"""Each workload's throttling, from the kubelets: that of its worst container, over all its pods."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from qosgate.rollout.observed import SeenPod
from qosgate.usage.history import Run
from qosgate.usage.sizing import throttle_ratio
from qosgate.usage.sources.kubelets import Kubelets

Shares = dict[tuple[str, str], float]
"""By namespace and workload. One with no data is left out."""


async def throttling_of(kubelets: Kubelets, pods: Iterable[tuple[str, SeenPod]], *, refreshes: int) -> Shares:
    """Each pod comes with its namespace. `refreshes` is as for `Kubelets.runs_on`."""
    by_node: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for namespace, pod in pods:
        if pod.node:
            by_node[pod.node][namespace, pod.name] = pod.workload
    found = await asyncio.gather(*(kubelets.runs_on(node, there.keys(), refreshes) for node, there in by_node.items()))
    runs: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for there, on_the_node in zip(by_node.values(), found, strict=True):
        for (namespace, name, container), run in on_the_node.items():
            runs[namespace, there[namespace, name], container].append(run)
    shares: Shares = {}
    for (namespace, workload, _), own in runs.items():
        if (share := throttle_ratio(own, has_limit=True)) is not None:
            shares[namespace, workload] = max(share, shares.get((namespace, workload), 0))
    return shares
