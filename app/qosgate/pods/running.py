"""What only a live cluster shows: where a pod runs, how its containers have ended, and the nodes."""

import msgspec

from qosgate.pods.pod import ApiStruct, Metadata, Pod, PodSpec, PodStatus, ResourceList


class Termination(ApiStruct):
    reason: str = ""


class ContainerState(ApiStruct):
    terminated: Termination | None = None


class ContainerStatus(ApiStruct):
    name: str
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)

    @property
    def was_oom_killed(self) -> bool:
        return any(each.terminated and each.terminated.reason == "OOMKilled" for each in (self.state, self.last_state))


class RunningStatus(PodStatus):
    phase: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class RunningSpec(PodSpec):
    node_name: str = ""


class RunningPod(Pod):
    spec: RunningSpec = msgspec.field(default_factory=RunningSpec)
    status: RunningStatus = msgspec.field(default_factory=RunningStatus)

    def oom_killed(self) -> set[str]:
        statuses = (*self.status.container_statuses, *self.status.init_container_statuses)
        return {each.name for each in statuses if each.was_oom_killed}


class NodeStatus(ApiStruct):
    allocatable: ResourceList = {}


class Node(ApiStruct):
    metadata: Metadata
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)
