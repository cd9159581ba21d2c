"""The node agents that a container with no CPU limit could starve.

With no CPU request, an agent has the least weight that the kernel knows. Beside a busy container its probe then takes
a hundred times as long, and times out. The kubelet restarts it or calls it not ready, and the node loses its network.
"""

from collections.abc import Iterable

import msgspec

from qosgate.kube.blocks import blocks_of, containers_without
from qosgate.kube.placement import Placement
from qosgate.kube.pod import CPU, PodSpec, Toleration

_MOST_AGENTS = 100
_LARGEST_PLACEMENT = 50
_ANYWHERE = Placement("", (), (), (Toleration(operator="Exists"),))
# The DaemonSet controller adds these, besides those for taints that a node sheds by itself.
_ALWAYS_TOLERATED = tuple(
    Toleration(f"node.kubernetes.io/{each}", "Exists") for each in ("unschedulable", "unreachable")
)


class Agent(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    name: str
    containers: tuple[str, ...]
    """Those that have a probe and no CPU request."""
    placement: Placement

    def __str__(self) -> str:
        return f"DaemonSet {self.namespace}/{self.name}"


class Agents:
    """One cluster's. It is replaced when they change, so that what is worked out from it can be remembered."""

    def __init__(self, agents: Iterable[Agent] = ()) -> None:
        self.all = sorted(agents, key=str)
        self.are_too_many = len(self.all) > _MOST_AGENTS
        """To look at the nodes of each."""


def agent_of(namespace: str, name: str, spec: PodSpec) -> Agent | None:
    """`spec` is a DaemonSet's template. None if it is not critical to its node, or is safe."""
    if spec.priority_class_name != "system-node-critical" or spec.is_for_windows:
        return None
    containers = tuple(
        block.container.name
        for block in containers_without(blocks_of(spec), "requests", CPU)
        if block.container and (block.container.liveness_probe or block.container.readiness_probe)
    )
    placement = Placement.of(spec)._replace(tolerations=spec.tolerations + _ALWAYS_TOLERATED)
    if placement.size > _LARGEST_PLACEMENT:
        placement = _ANYWHERE
    return Agent(namespace, name, containers, placement) if containers else None
