"""Which pods a ResourceQuota covers, and what it counts."""

import msgspec

from qosgate.pods.blocks import Section
from qosgate.pods.pod import ApiStruct, Identity, PodSpec
from qosgate.pods.qos import QosClass


class Hard(ApiStruct):
    """The keys that a pod's CPU and memory are charged to. Only their presence matters."""

    cpu: str | float | None = None
    memory: str | float | None = None
    requests_cpu: str | float | None = msgspec.field(default=None, name="requests.cpu")
    requests_memory: str | float | None = msgspec.field(default=None, name="requests.memory")
    limits_cpu: str | float | None = msgspec.field(default=None, name="limits.cpu")
    limits_memory: str | float | None = msgspec.field(default=None, name="limits.memory")

    def counts(self, section: Section, resource: str) -> bool:
        if section == "requests" and getattr(self, resource) is not None:
            return True
        return getattr(self, f"{section}_{resource}") is not None


class ScopeRequirement(ApiStruct):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def holds(self, spec: PodSpec, qos: QosClass) -> bool:
        match self.scope_name:
            case "Terminating" | "NotTerminating":
                return (spec.active_deadline_seconds is not None) == (self.scope_name == "Terminating")
            case "BestEffort" | "NotBestEffort":
                return (qos == "BestEffort") == (self.scope_name == "BestEffort")
            case "PriorityClass" if self.operator in ("In", "NotIn"):
                listed = bool(spec.priority_class_name) and spec.priority_class_name in self.values
                return listed == (self.operator == "In")
            case "PriorityClass":
                return bool(spec.priority_class_name) == (self.operator == "Exists")
            case "CrossNamespacePodAffinity":
                return _has_cross_namespace_affinity(spec)
            case "VolumeAttributesClass":
                return False
        return True  # A scope from a later Kubernetes might cover the pod.


class ScopeSelector(ApiStruct):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class QuotaStatus(ApiStruct):
    hard: Hard | None = None


class QuotaSpec(QuotaStatus):
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector | None = None


class Quota(ApiStruct):
    metadata: Identity
    spec: QuotaSpec = msgspec.field(default_factory=QuotaSpec)
    status: QuotaStatus = msgspec.field(default_factory=QuotaStatus)

    def counts(self, section: Section, resource: str) -> bool:
        # The server enforces the status, which trails the spec, so a key in either one counts.
        return any(hard and hard.counts(section, resource) for hard in (self.spec.hard, self.status.hard))

    def covers(self, spec: PodSpec, qos: QosClass) -> bool:
        requirements = [ScopeRequirement(scope) for scope in self.spec.scopes]
        if self.spec.scope_selector:
            requirements += self.spec.scope_selector.match_expressions
        return all(requirement.holds(spec, qos) for requirement in requirements)


def _has_cross_namespace_affinity(spec: PodSpec) -> bool:
    if spec.affinity is None:
        return False
    return any(
        term.namespaces or term.namespace_selector is not None
        for affinity in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
        if affinity is not None
        for term in (
            *affinity.required_during_scheduling_ignored_during_execution,
            *(each.pod_affinity_term for each in affinity.preferred_during_scheduling_ignored_during_execution),
        )
    )
