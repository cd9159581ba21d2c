"""What only a live cluster shows: where a pod runs, how its containers have ended, and the nodes."""

from datetime import datetime

import msgspec

from qosgate.kube.pod import ApiStruct, Metadata, Pod, PodSpec, PodStatus, ResourceList


class Termination(ApiStruct):
    reason: str = ""
    finished_at: datetime | None = None


class ContainerState(ApiStruct):
    terminated: Termination | None = None


class ContainerStatus(ApiStruct):
    name: str
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)


class Condition(ApiStruct):
    type: str = ""
    status: str = ""


class RunningStatus(PodStatus):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class RunningSpec(PodSpec):
    node_name: str = ""


class RunningPod(Pod):
    spec: RunningSpec = msgspec.field(default_factory=RunningSpec)
    status: RunningStatus = msgspec.field(default_factory=RunningStatus)

    @property
    def waits_for_a_node(self) -> bool:
        return Condition("PodScheduled", "False") in self.status.conditions

    def oom_kills(self) -> list[tuple[str, datetime | None]]:
        """The latest ones, as the container's name and when."""
        return [
            (each.name, state.terminated.finished_at)
            for each in (*self.status.container_statuses, *self.status.init_container_statuses)
            for state in (each.state, each.last_state)
            if state.terminated and state.terminated.reason == "OOMKilled"
        ]


class NodeStatus(ApiStruct):
    allocatable: ResourceList = {}


class Node(ApiStruct):
    metadata: Metadata
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)
