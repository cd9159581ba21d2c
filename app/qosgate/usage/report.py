"""A scan joined with its history: everything that `report` shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from qosgate.kube.node import Node
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import Workload
from qosgate.preview.scan import ClusterScan
from qosgate.preview.workload import GRAVEST_FIRST, Preview, gravest, preview
from qosgate.usage.autoscaling import Outlook, outlook
from qosgate.usage.capacity import Capacity, capacity
from qosgate.usage.containers import ContainerUsage, WorkloadUsage, workload_usage
from qosgate.usage.history import History
from qosgate.usage.sizing import Sizing
from qosgate.usage.window import Window


@dataclass(frozen=True)
class Report:
    scan: ClusterScan
    window: Window | None
    earlier_window: Window | None
    sizing: Sizing
    workloads: list[WorkloadUsage]
    autoscalers: list[Outlook]
    capacity: Capacity
    monthly_saving_at_most: float | None
    problems: list[str]

    def worst_first(self) -> list[tuple[Workload, ContainerUsage]]:
        def badness(pair: tuple[Workload, ContainerUsage]) -> list[float]:
            stages = pair[1].measured, pair[1].before
            return [-1 if each is None or each.throttle_ratio is None else each.throttle_ratio for each in stages]

        pairs = [(usage.preview.workload, each) for usage in self.workloads for each in usage.containers]
        return sorted(pairs, key=badness, reverse=True)


def build_report(
    scan: ClusterScan,
    pods: Sequence[tuple[Workload, RunningPod]],
    nodes: Sequence[Node],
    histories: Sequence[History],
    sizing: Sizing,
    pool_labels: Sequence[str],
    core_price: float | None,
) -> Report:
    """`histories` holds the window's, if there is a Prometheus, and then the one that it is compared to."""
    history, earlier, *_ = (*histories, None, None)
    members, previews = defaultdict(list), dict[str, Preview]()
    for workload, pod in pods:
        # Usage is held against what runs, so here a workload is judged by the pod that fares worst.
        judged = preview(workload, scan.policy, scan.snapshot.facts(workload.namespace), scan.now, stored=True)
        previews[str(workload)] = min(previews.get(str(workload), judged), judged, key=_gravity)
        if not pod.waits_for_a_node:  # Until then it holds nothing and uses nothing.
            members[str(workload)].append(pod)
    names = [str(row.preview.workload) for row in scan.rows]
    usages = [workload_usage(previews[name], members[name], history, earlier, sizing) for name in names]
    outlooks = [
        outlook(autoscaler, usage)
        for usage in usages
        for autoscaler in scan.snapshot.facts(usage.preview.workload.namespace).autoscalers.value
        if usage.pods and autoscaler.scales(usage.preview.workload.kind, usage.preview.workload.name)
    ]
    totals = capacity(usages, nodes, pool_labels)
    saving = None if core_price is None or totals.cores_freed is None else max(totals.cores_freed, 0) * core_price
    problems = list(dict.fromkeys(problem for each in histories for problem in each.problems))
    if history and usages and not history.runs and not problems:
        problems.append("There are no cAdvisor series for these pods. Check the window, the URL and the selector.")
    windows = [each.window if each else None for each in (history, earlier)]
    return Report(scan, windows[0], windows[1], sizing, usages, outlooks, totals, saving, problems)


def _gravity(judged: Preview) -> int:
    return [*GRAVEST_FIRST, None].index(gravest(judged.decision.findings))
