"""A stored workload object: its pod template, how it replaces its pods, and how far it has got."""

from typing import Any

import msgspec

from qosgate.kube.pod import ApiStruct
from qosgate.kube.running import Condition, VersionedMetadata

REVISION = "ControllerRevision"
CONTROLLER_VERSIONS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    REVISION: "apps/v1",
    "ReplicationController": "v1",
    "CronJob": "batch/v1",
    "Job": "batch/v1",
    "Rollout": "argoproj.io/v1alpha1",
}


class ControllerMetadata(VersionedMetadata):
    generation: int = 0


class RollingUpdate(ApiStruct):
    partition: int = 0
    max_unavailable: int | str | None = None
    max_surge: int | str | None = None


class Strategy(ApiStruct):
    type: str = ""
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)
    canary: RollingUpdate | None = None
    """An Argo Rollout's."""


class Named(ApiStruct):
    kind: str = ""
    name: str = ""


class Claim(ApiStruct):
    metadata: Named


class TemplateHolder(ApiStruct):
    template: msgspec.Raw = msgspec.Raw(b"{}")
    """Unparsed, since most are the past revisions of a Deployment."""


class JobTemplate(ApiStruct):
    spec: TemplateHolder


class ControllerSpec(TemplateHolder):
    job_template: JobTemplate | None = None
    selector: dict[str, Any] | None = None
    replicas: int = 1
    paused: bool = False
    strategy: Strategy = msgspec.field(default_factory=Strategy)
    update_strategy: Strategy = msgspec.field(default_factory=Strategy)
    volume_claim_templates: tuple[Claim, ...] = ()
    workload_ref: Named | None = None
    restart_at: str | None = None

    def __post_init__(self) -> None:
        # A copy, or each would keep the whole page that it came in.
        self.template = (self.job_template.spec if self.job_template else self).template.copy()
        self.job_template = None


class ControllerStatus(ApiStruct):
    observed_generation: int | str = 0
    conditions: tuple[Condition, ...] | None = None
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    desired_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0
    phase: str = ""
    restarted_at: str | None = None


class RevisionData(ApiStruct):
    spec: ControllerSpec = msgspec.field(default_factory=ControllerSpec)


class Controller(ApiStruct):
    metadata: ControllerMetadata
    spec: ControllerSpec = msgspec.field(default_factory=ControllerSpec)
    status: ControllerStatus = msgspec.field(default_factory=ControllerStatus)
    kind: str = ""
    data: RevisionData | None = None

    def __post_init__(self) -> None:
        self.spec = self.data.spec if self.data else self.spec

    def template(self) -> dict[str, Any]:
        return dict(msgspec.json.decode(self.spec.template) or {})

    @property
    def selector_labels(self) -> dict[str, Any]:
        selector = self.spec.selector or {}
        return selector if self.kind == "ReplicationController" else selector.get("matchLabels") or {}

    @property
    def has_finished(self) -> bool:
        return any(
            each.type in ("Complete", "Failed") and each.status == "True" for each in self.status.conditions or ()
        )

    @property
    def is_observed(self) -> bool:
        """Whether its status is about its present spec."""
        return str(self.status.observed_generation) == str(self.metadata.generation)

    def progress(self) -> tuple[int, int, int]:
        """How many pods are of the present template, are available, and are wanted."""
        status = self.status
        if self.kind == "DaemonSet":
            return status.updated_number_scheduled, status.number_available, status.desired_number_scheduled
        return status.updated_replicas, status.available_replicas, self.spec.replicas

    @property
    def is_settled(self) -> bool:
        """Whether all its pods are available and of the present template, with none to spare."""
        if self.kind == "Rollout":
            is_restarted = self.spec.restart_at in (None, self.status.restarted_at)
            return self.is_observed and self.status.phase == "Healthy" and is_restarted
        updated, available, wanted = self.progress()
        return self.is_observed and updated == available == wanted >= self.status.replicas
