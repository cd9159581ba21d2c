"""The running pods whose usage is wanted. Little is kept of each, since a cluster has tens of thousands."""

from dataclasses import dataclass, field
from typing import NamedTuple

from qosgate.engine.raises import read_raises
from qosgate.kube.blocks import blocks_of, pod_level, pod_total
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import UNIT
from qosgate.kube.workloads import Workload
from qosgate.patching.record import is_patched

WorkloadKey = tuple[str, str]
"""Kind and name."""


class CpuSize(NamedTuple):
    """Of one container, in cores."""

    request: float | None
    limit: float | None
    is_brief: bool
    """An init container that is no sidecar."""


class PodSummary(NamedTuple):
    workload: WorkloadKey
    node: str
    containers: dict[str, CpuSize]
    request: float
    is_sized_as_a_whole: bool
    is_patched: bool


@dataclass(slots=True)
class NamespacePods:
    workloads: set[WorkloadKey] = field(default_factory=set)
    running: dict[str, PodSummary] = field(default_factory=dict)
    """By the pod's name."""
    raised: set[WorkloadKey] = field(default_factory=set)

    @property
    def owners(self) -> dict[str, WorkloadKey]:
        return {name: pod.workload for name, pod in self.running.items()}


class Pods(dict[str, NamespacePods]):
    """By namespace."""

    def add_workload(self, workload: Workload) -> NamespacePods:
        there = self.setdefault(workload.namespace, NamespacePods())
        there.workloads.add((workload.kind, workload.name))
        return there

    def add(self, workload: Workload) -> None:
        """`workload` holds one of its running pods."""
        there, key, pod = self.add_workload(workload), (workload.kind, workload.name), workload.pod
        blocks = blocks_of(pod.spec)
        containers = {
            block.container.name: CpuSize(
                _cores(block.requests.get(CPU)),
                _cores(cpu_limit_in_effect(block, blocks)),
                block.role == "init container",
            )
            for block in blocks
            if block.container
        }
        request, whole = _cores(pod_total(blocks, "requests", CPU)) or 0, pod_level(blocks)
        there.running[pod.metadata.name] = PodSummary(
            key, pod.spec.node_name, containers, request, bool(whole and whole.requests.get(CPU)), is_patched(pod)
        )
        if read_raises(pod):
            there.raised.add(key)

    @property
    def nodes(self) -> set[str]:
        return {pod.node for there in self.values() for pod in there.running.values() if pod.node}


def _cores(millicores: int | None) -> float | None:
    return millicores / UNIT if millicores else None
