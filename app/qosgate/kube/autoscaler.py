"""A HorizontalPodAutoscaler: what it scales, and on which resources."""

import msgspec

from qosgate.kube.pod import CPU, ApiStruct, Identity
from qosgate.kube.quantity import Quantity

HIGHEST_TARGET = 200
"""In percent. Above it, a pod works so far past its request before it gets help that the request protects nothing."""


class MetricTarget(ApiStruct):
    average_utilization: int | None = None
    average_value: Quantity | None = None

    def __str__(self) -> str:
        return f"{self.average_utilization}%" if self.average_utilization else str(self.average_value)


class ResourceMetric(ApiStruct):
    name: str
    target: MetricTarget
    container: str = ""

    @property
    def title(self) -> str:
        return f"{self.name} of {self.container}" if self.container else self.name

    def reads(self, name: str | None, role: str) -> bool:
        """Whether that container's request is part of what the use is divided by."""
        return name == self.container if self.container else role != "init container"


class Metric(ApiStruct):
    type: str = ""
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class ScaleTarget(ApiStruct):
    kind: str = ""
    name: str = ""


class ScalingPolicy(ApiStruct):
    type: str
    value: int


class ScalingRules(ApiStruct):
    select_policy: str = "Max"
    policies: tuple[ScalingPolicy, ...] = ()
    tolerance: Quantity | None = None


class Behavior(ApiStruct):
    scale_up: ScalingRules | None = None
    scale_down: ScalingRules | None = None


class AutoscalerSpec(ApiStruct):
    scale_target_ref: ScaleTarget
    min_replicas: int = 1
    max_replicas: int = 1
    metrics: tuple[Metric, ...] = ()
    behavior: Behavior | None = None
    v1_cpu_target: int = msgspec.field(default=80, name="targetCPUUtilizationPercentage")


class Autoscaler(ApiStruct):
    metadata: Identity
    spec: AutoscalerSpec

    def scales(self, kind: str, name: str) -> bool:
        return self.spec.scale_target_ref == ScaleTarget(kind, name)

    def resource_metrics(self) -> list[ResourceMetric]:
        if not self.spec.metrics:
            return [ResourceMetric(CPU, MetricTarget(self.spec.v1_cpu_target))]
        return [found for each in self.spec.metrics if (found := each.resource or each.container_resource)]
