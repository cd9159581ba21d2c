"""A scan joined with its history: everything that `report` shows."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qosgate.engine.stage import Stage
from qosgate.formats.text import quoted
from qosgate.kube.node import POOL_LABELS, Node
from qosgate.kube.running import RunningPod
from qosgate.kube.workloads import Workload
from qosgate.preview.scan import ClusterScan, ScannedWorkload, by_workload
from qosgate.preview.workload import GRAVEST_FIRST, Preview, gravest, preview
from qosgate.usage.autoscaling import Outlook, outlook
from qosgate.usage.capacity import Capacity, capacity
from qosgate.usage.comparison import around_moment
from qosgate.usage.containers import ContainerUsage, WorkloadUsage, containers_of
from qosgate.usage.history import History
from qosgate.usage.sizing import Sizing
from qosgate.usage.window import Window


class Price(NamedTuple):
    """Of a core, for a month."""

    amount: float
    currency: str


@dataclass(frozen=True)
class ReportOptions:
    sizing: Sizing
    pool_label: str | None = None
    team_label: str | None = None
    price: Price | None = None


@dataclass
class ClusterView:
    """What was read from the cluster, beyond the scan."""

    cluster: str
    pods: list[tuple[Workload, RunningPod]] = field(default_factory=list)
    nodes: Sequence[Node] = ()
    vertical_scalers: Mapping[tuple[str, str, str], str] | None = field(default_factory=dict)
    """The names of those that act, by their target's namespace, kind and name. None if they cannot be read."""
    scaled_objects: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By the namespace and name of the HPA that each one owns."""


class Row(NamedTuple):
    usage: WorkloadUsage
    container: ContainerUsage

    @property
    def workload(self) -> Workload:
        return self.usage.preview.workload

    @property
    def title(self) -> str:
        return f"{self.workload.namespace}/{self.workload.name}: {self.container.name}"


@dataclass(frozen=True)
class Report:
    cluster: str
    scan: ClusterScan
    settings: ReportOptions
    history: History | None
    earlier_history: History | None
    workloads: list[WorkloadUsage]
    autoscalers: list[Outlook]
    capacity: Capacity
    problems: list[str]
    is_sample: bool = False

    @property
    def window(self) -> Window | None:
        """As much of the one asked for as has data."""
        return self.history.measured if self.history else None

    @property
    def earlier_window(self) -> Window | None:
        return self.earlier_history.measured if self.earlier_history else None

    @property
    def monthly_saving_at_most(self) -> float | None:
        price, cores = self.settings.price, self.capacity.cores_freed
        return None if price is None or cores is None else max(cores, 0) * price.amount

    def worst_first(self) -> list[Row]:
        """What a limit holds up now, weighted by CPU, and then what one used to."""

        def badness(row: Row) -> tuple[float, float, bool]:
            each = row.container
            earlier = (each.before or each.measured).throttle_ratio or 0
            return each.throttled_cores, earlier * each.measured.cores_in_all, bool(each.declared.cpu_limit)

        return sorted(
            (Row(usage, each) for usage in self.workloads for each in usage.containers), key=badness, reverse=True
        )


def build_report(scan: ClusterScan, view: ClusterView, histories: Sequence[History], settings: ReportOptions) -> Report:
    """`histories` holds the window's, if there is a Prometheus, and then the one that it is compared to."""
    problems = list(dict.fromkeys(problem for each in histories for problem in each.problems))
    if len(histories) > 1 and histories[0].runs and not histories[1].runs:
        if not histories[1].problems:
            problems.append(f"There is no data from {histories[1].window} to compare with. Pass a later --compare-to.")
        histories = histories[:1]
    members, previews = defaultdict(list), dict[tuple[str, str, str], Preview]()
    for workload, pod in view.pods:
        # Usage is held against what runs, so here a workload is judged by the pod that fares worst.
        judged = preview(workload, scan.policy, scan.snapshot.facts(workload.namespace), scan.now, Stage.STORED)
        previews[key_of(workload)] = min(previews.get(key_of(workload), judged), judged, key=_gravity)
        if not pod.waits_for_a_node:  # Until then it holds nothing and uses nothing.
            members[key_of(workload)].append(pod)
    usages = []
    for row, *_ in by_workload(scan.rows):
        key = key_of(row.preview.workload)
        judged, pods = previews.get(key, row.preview), members[key]
        containers = containers_of(judged, pods, histories, settings.sizing, _vertical_scaler(view, key))
        usages.append(WorkloadUsage(judged, pods, list(containers), _team_of(row, scan, settings.team_label)))
    outlooks = [
        outlook(each, usage, view.scaled_objects.get((each.metadata.namespace, each.metadata.name)))
        for usage in usages
        for each in scan.snapshot.facts(usage.preview.workload.namespace).autoscalers.value
        if each.scales(usage.preview.workload.kind, usage.preview.workload.name)
    ]
    history, earlier, *_ = (*histories, None, None)
    if history and view.pods and not (history.runs or problems or history.is_from_kubelets):
        problems.append(
            'Its cAdvisor series for these pods have no label "container". Check how they are relabelled.'
            if any(history.known_pods.values())
            else "There are no cAdvisor series for these pods. Check the window, the URL and the selector."
        )
    if history and not earlier:
        _compare_neighbours(usages, history.window)
    pool_labels = [settings.pool_label] if settings.pool_label else POOL_LABELS
    totals = capacity(usages, view.nodes, pool_labels, history.window.step if history else 0)
    return Report(view.cluster, scan, settings, history, earlier, usages, outlooks, totals, problems)


def key_of(workload: Workload) -> tuple[str, str, str]:
    return workload.namespace, workload.kind, workload.name


def _vertical_scaler(view: ClusterView, key: tuple[str, str, str]) -> str | None:
    if view.vertical_scalers is None:
        return "You may not list the cluster's VerticalPodAutoscalers, and one may set its requests"
    name = view.vertical_scalers.get(key)
    return name and f"VerticalPodAutoscaler {quoted(name)} sets its requests"


def _compare_neighbours(usages: Sequence[WorkloadUsage], window: Window) -> None:
    """A container whose limit did not go can suffer from the others' going, in whatever namespace it is.

    So it is split where those of its namespace are, or else those on its nodes, or else all.
    """
    in_namespace, on_node = defaultdict(list), defaultdict(list)
    for usage in usages:
        for each in usage.containers:
            if each.comparison:
                point = window.point_of(each.comparison.at)
                in_namespace[usage.preview.workload.namespace].append(point)
                for pod in usage.pods:
                    on_node[pod.spec.node_name].append(point)
    if not in_namespace:
        return
    of_all = statistics.median_low(point for points in in_namespace.values() for point in points)
    of_namespaces = {name: statistics.median_low(points) for name, points in in_namespace.items()}
    of_nodes = {name: min(points) for name, points in on_node.items()}  # One freed pod is enough to starve it.
    for usage in usages:
        nearby = [of_nodes[pod.spec.node_name] for pod in usage.pods if pod.spec.node_name in of_nodes]
        point = of_namespaces.get(usage.preview.workload.namespace, min(nearby, default=of_all))
        for each in usage.containers:
            if each.comparison is None and each.runs:
                runs, has_limit = each.runs.values(), bool(each.declared.cpu_limit)
                each.comparison = around_moment(runs, point, window, has_limit=has_limit)


def _team_of(row: ScannedWorkload, scan: ClusterScan, label: str | None) -> str:
    workload, controller = row.live.workload, row.live.controller
    if label is None:
        return workload.namespace
    labels = {**(scan.snapshot.facts(workload.namespace).labels.value or {}), **workload.pod.metadata.labels}
    return (labels | (controller.metadata.labels if controller else {})).get(label) or f"(no {label})"


def _gravity(judged: Preview) -> int:
    return [*GRAVEST_FIRST, None].index(gravest(judged.decision.findings))
