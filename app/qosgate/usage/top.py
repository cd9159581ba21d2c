"""A scan joined with the present load: everything that `top` shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.node import Node
from qosgate.kube.quantity import UNIT
from qosgate.preview.scan import ClusterScan, ScannedWorkload, by_workload
from qosgate.usage.advice import is_far_above
from qosgate.usage.fates import Fate, fate_of
from qosgate.usage.history import History
from qosgate.usage.loads import Load, PodLoad, loads_of
from qosgate.usage.pods import Pods


class TopRow(NamedTuple):
    load: Load
    scanned: ScannedWorkload
    fate: Fate
    template_limit: float | None
    """In cores: what its next pod gets if qosgate does not patch it."""
    next_limit: float | None
    """The same, if qosgate does."""

    @property
    def outgrown(self) -> PodLoad | None:
        """The freed pod that is furthest above its template's limit."""
        limit = self.template_limit or 0
        above = [
            each
            for each in self.load.pods
            if each.pod.is_patched and 0 < limit < min(each.cores or 0, each.size.limit or float("inf"))
        ]
        return max(above, key=lambda each: each.cores or 0, default=None)


class Exposed(NamedTuple):
    """A container that would suffer on a full node, with the pod in which it would suffer most."""

    load: Load
    pod: PodLoad


class PoolLoad(NamedTuple):
    """In cores. Nodes with no data count only in `nodes`."""

    name: str
    nodes: int
    measured_nodes: int
    allocatable: float
    requested: float
    used: float
    busiest_node: str | None
    busiest_share: float | None


@dataclass(frozen=True)
class Top:
    cluster: str
    scan: ClusterScan
    history: History
    is_installed: bool
    rows: list[TopRow]
    """Worst first."""
    pools: list[PoolLoad]
    without_request: list[Exposed]
    above_request: list[Exposed]
    knows_neighbours: bool
    """Whether the last three cover every namespace's pods on the nodes that were looked at."""

    @property
    def limited(self) -> list[TopRow]:
        return [row for row in self.rows if row.load.has_limit]

    @property
    def throttled(self) -> list[TopRow]:
        return [row for row in self.rows if row.load.is_throttled]


def top_rows(scan: ClusterScan, loads: Sequence[Load]) -> list[TopRow]:
    """The scan's workloads only, worst first."""
    scanned = {
        (parts[0].live.workload.namespace, parts[0].name): max(parts, key=lambda row: row.live.pods)
        for parts in by_workload(scan.rows)
    }
    rows = [_row(load, row) for load in loads if (row := scanned.get((load.namespace, load.kind_and_name)))]
    return sorted(rows, key=_badness, reverse=True)


def build_top(
    cluster: str,
    scan: ClusterScan,
    history: History,
    pods: Pods,
    nodes: Sequence[Node],
    *,
    is_installed: bool,
    knows_neighbours: bool,
) -> Top:
    loads = list(loads_of(pods, history))
    exposed = sorted(_exposed(loads), key=lambda each: each.pod.beyond_request, reverse=True)
    return Top(
        cluster,
        scan,
        history,
        is_installed,
        top_rows(scan, loads),
        _pools(pods, loads, nodes) if knows_neighbours else [],
        [each for each in exposed if each.pod.size.request is None],
        [each for each in exposed if each.pod.size.request is not None],
        knows_neighbours,
    )


def _row(load: Load, scanned: ScannedWorkload) -> TopRow:
    decision, in_force = scanned.preview.decision, load.worst.size.limit
    for before, after in zip(decision.before, decision.after, strict=True):
        if before.name == load.container:
            template, patched = cpu_limit_in_effect(before, decision.before), cpu_limit_in_effect(after, decision.after)
            fate = fate_of(scanned.preview, before, in_force)
            if template and not in_force:
                fate = Fate(None, "limit removed")
            if template or not in_force:
                return TopRow(load, scanned, fate, template and template / UNIT, patched and patched / UNIT)
    return TopRow(load, scanned, Fate(None, "not in its next pod" if in_force else "no limit"), None, None)


def _badness(row: TopRow) -> tuple[bool, float, float, float]:
    load = row.load
    return load.has_limit, load.throttled or 0, load.throttled_since_start or 0, load.worst.cores or 0


def _exposed(loads: Sequence[Load]) -> Iterator[Exposed]:
    """On a full node a container gets CPU in proportion to its request, and no more."""
    for load in loads:
        pods = [
            each
            for each in load.pods
            if not (each.pod.is_sized_as_a_whole or each.size.is_brief)
            and (each.size.request is None or is_far_above(each.cores, each.size.request))
        ]
        if pods:
            yield Exposed(load, max(pods, key=lambda each: each.beyond_request))


def _pools(pods: Pods, loads: Sequence[Load], nodes: Sequence[Node]) -> list[PoolLoad]:
    requested, used = Counter[str](), Counter[str]()
    for there in pods.values():
        for pod in there.running.values():
            requested.update({pod.node: pod.request})
    for load in loads:
        for each in load.pods:
            if each.cores is not None:
                used.update({each.pod.node: each.cores})
    pools: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.metadata.name in requested and node.cpu and not node.is_virtual:
            pools[node.pool()].append(node)
    found = []
    for name, members in sorted(pools.items()):
        cores = {each.metadata.name: each.cpu / UNIT for each in members if each.metadata.name in used}
        shares = {node: used[node] / allocatable for node, allocatable in cores.items()}
        busiest = max(shares, key=shares.__getitem__, default=None)
        whole, wanted, taken = (sum(figures[node] for node in cores) for figures in (cores, requested, used))
        found.append(PoolLoad(name, len(members), len(cores), whole, wanted, taken, busiest, shares.get(busiest or "")))
    return found
