"""What only a live cluster shows: how a pod and its containers are faring."""

from datetime import datetime

import msgspec

from qosgate.kube.pod import ApiStruct, Metadata, Pod, PodStatus, Resources


class Waiting(ApiStruct):
    reason: str = ""
    message: str = ""


class Termination(Waiting):
    exit_code: int = 0
    finished_at: datetime | None = None


class ContainerState(ApiStruct):
    running: ApiStruct | None = None
    waiting: Waiting | None = None
    terminated: Termination | None = None


class ContainerStatus(ApiStruct):
    name: str
    restart_count: int = 0
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    last_state: ContainerState = msgspec.field(default_factory=ContainerState)
    resources: Resources | None = None
    """Those that the container has, which follow its spec by some seconds."""


class Condition(Waiting):
    type: str = ""
    status: str = ""


class RunningStatus(PodStatus):
    phase: str = ""
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class VersionedMetadata(Metadata):
    resource_version: str = ""


class RunningPod(Pod):
    metadata: VersionedMetadata = msgspec.field(default_factory=VersionedMetadata)
    status: RunningStatus = msgspec.field(default_factory=RunningStatus)

    @property
    def waits_for_a_node(self) -> bool:
        return self.condition("PodScheduled", "False") is not None

    @property
    def is_ready(self) -> bool:
        return self.condition("Ready") is not None

    @property
    def statuses(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    def condition(self, name: str, status: str = "True") -> Condition | None:
        return next((each for each in self.status.conditions if (each.type, each.status) == (name, status)), None)

    def oom_kills(self) -> list[tuple[str, datetime | None]]:
        """The latest ones, as the container's name and when."""
        return [
            (each.name, state.terminated.finished_at)
            for each in self.statuses
            for state in (each.state, each.last_state)
            if state.terminated and state.terminated.reason == "OOMKilled"
        ]
