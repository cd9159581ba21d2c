"""What only a live cluster shows: how a pod and its containers are faring."""

from datetime import datetime

import msgspec

from qosgate.kube.pod import ApiStruct, Pod, PodStatus


class Waiting(ApiStruct):
    reason: str = ""
    message: str = ""


class Termination(Waiting):
    exit_code: int = 0
    finished_at: datetime | None = None


class ContainerState(ApiStruct):
    waiting: Waiting | None = None
    terminated: Termination | None = None


class ContainerStatus(ApiStruct):
    name: str
    restart_count: int = 0
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)


class Condition(ApiStruct):
    type: str = ""
    status: str = ""


class RunningStatus(PodStatus):
    phase: str = ""
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class RunningPod(Pod):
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
