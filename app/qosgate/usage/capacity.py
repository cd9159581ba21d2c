"""What is allocatable, requested and used, and what right-sizing would free."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from qosgate.kube.blocks import Block, Section, blocks_of, pod_total
from qosgate.kube.node import Node
from qosgate.kube.pod import COMPUTE_RESOURCES, CPU, MEMORY
from qosgate.kube.quantity import UNIT
from qosgate.usage.containers import WorkloadUsage
from qosgate.usage.sizing import percentile_95


@dataclass(frozen=True)
class Pool:
    name: str
    nodes: int
    nodes_needed: int
    """By today's requests."""
    cores_freed: float
    memory_freed: float
    nodes_freed: int
    held_by: str
    """The resource that decides how many nodes must stay."""


@dataclass(frozen=True)
class Capacity:
    """In cores and bytes. None where it is not known."""

    cpu_allocatable: float | None
    cpu_requested: float
    cpu_limited: float
    cpu_used_mean: float | None
    cpu_used_p95: float | None
    cpu_requested_unmeasured: float
    """The part of the requests whose use is unknown, and so is not in the two figures above."""
    cores_freed: float | None
    memory_allocatable: float | None
    memory_requested: float
    memory_limited: float
    memory_freed: float | None
    pools: list[Pool]


@dataclass
class _Demand:
    """Of one resource, in thousandths: as requested now, and right-sized."""

    of_pods: list[int] = field(default_factory=lambda: [0, 0])
    of_daemons: list[int] = field(default_factory=lambda: [0, 0])

    def total(self, stage: int) -> int:
        return self.of_pods[stage] + self.of_daemons[stage]

    @property
    def freed(self) -> float:
        return (self.total(0) - self.total(1)) / UNIT


def capacity(usages: Sequence[WorkloadUsage], nodes: Sequence[Node], pool_labels: Sequence[str], step: int) -> Capacity:
    pools: dict[str, list[Node]] = defaultdict(list)
    # A virtual node holds no spare room: it is made to the size of its pods.
    nodes = [node for node in nodes if not node.is_virtual]
    for node in nodes:
        pools[node.pool(pool_labels)].append(node)
    pool_of = {node.metadata.name: name for name, members in pools.items() for node in members}

    demand: dict[tuple[str | None, str], _Demand] = defaultdict(_Demand)
    limited = dict.fromkeys(COMPUTE_RESOURCES, 0)
    for usage in usages:
        for pod in usage.pods:
            blocks = blocks_of(pod.spec)
            stages = blocks, usage.right_sized(blocks)
            for resource in COMPUTE_RESOURCES:
                limited[resource] += _amount(blocks, "limits", resource)
                own = demand[pool_of.get(pod.spec.node_name), resource]
                sums = own.of_daemons if usage.preview.workload.kind == "DaemonSet" else own.of_pods
                for stage, sized in enumerate(stages):
                    sums[stage] += _amount(sized, "requests", resource)

    def requested(resource: str) -> float:
        return sum(each.total(0) for (_, name), each in demand.items() if name == resource) / UNIT

    def freed(resource: str) -> float | None:
        if not any(getattr(each.recommended, resource) for usage in usages for each in usage.containers):
            return None
        return sum(each.freed for (_, name), each in demand.items() if name == resource)

    unmeasured = sum(
        (each.declared.cpu_request or 0) * len(usage.pods)
        for usage in usages
        for each in usage.containers
        if each.measured.cpu_mean is None
    )
    is_sized = freed(CPU) is not None
    used = _cores_at_each_point(usages, step)
    return Capacity(
        _allocatable(nodes, CPU) / UNIT or None,
        requested(CPU),
        limited[CPU] / UNIT,
        statistics.fmean(used) if used else None,
        percentile_95(used),
        unmeasured,
        freed(CPU),
        _allocatable(nodes, MEMORY) / UNIT or None,
        requested(MEMORY),
        limited[MEMORY] / UNIT,
        freed(MEMORY),
        [_pool(name, pools[name], demand[name, CPU], demand[name, MEMORY]) for name in sorted(pools) if is_sized],
    )


def _pool(name: str, nodes: Sequence[Node], cpu: _Demand, memory: _Demand) -> Pool:
    def nodes_needed(demand: _Demand, resource: str, stage: int) -> float:
        # A DaemonSet's pod goes with its node, so it only makes each node smaller.
        room = (_allocatable(nodes, resource) - demand.of_daemons[stage]) / len(nodes)
        return demand.of_pods[stage] / room if room > 0 else len(nodes)

    now, after = (
        {"CPU": nodes_needed(cpu, CPU, stage), "memory": nodes_needed(memory, MEMORY, stage)} for stage in (0, 1)
    )
    needed = min(math.ceil(max(now.values())), len(nodes))
    nodes_freed = needed - math.ceil(max(after.values()))
    return Pool(
        name, len(nodes), needed, cpu.freed, memory.freed, max(nodes_freed, 0), max(after, key=after.__getitem__)
    )


def _cores_at_each_point(usages: Sequence[WorkloadUsage], step: int) -> list[float]:
    """Summed before the percentile is taken, because workloads do not all peak at once."""
    totals: dict[int, float] = defaultdict(float)
    for usage in usages:
        for container in usage.containers:
            for run in container.runs.values():
                presence = run.presence(step)
                for point, cores in zip(run.cpu_points, run.cpu, strict=True):
                    totals[point] += cores * presence
    return [totals[point] for point in range(min(totals), max(totals) + 1)] if totals else []


def _amount(blocks: Sequence[Block], section: Section, resource: str) -> int:
    return pod_total(blocks, section, resource) or 0


def _allocatable(nodes: Sequence[Node], resource: str) -> int:
    return sum(node.status.allocatable.get(resource, 0) for node in nodes)
