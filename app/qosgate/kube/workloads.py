"""The objects that make pods, and the way from one to the other."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from qosgate.kube.pod import Metadata, OwnerReference, Pod, from_builtins


class WorkloadKind(NamedTuple):
    group: str
    template_path: tuple[str, ...]
    pod_owner: tuple[str, str] | None
    """The apiVersion and kind of the controller that its pods will name."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/v1" if self.group else "v1"


@dataclass(frozen=True, slots=True)
class Workload:
    kind: str
    namespace: str
    name: str
    pod: Pod
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


_TEMPLATE = ("spec", "template")
WORKLOAD_KINDS = {
    "Pod": WorkloadKind("", (), None),
    "PodTemplate": WorkloadKind("", ("template",), None),
    "ReplicationController": WorkloadKind("", _TEMPLATE, ("v1", "ReplicationController")),
    "Deployment": WorkloadKind("apps", _TEMPLATE, ("apps/v1", "ReplicaSet")),
    "ReplicaSet": WorkloadKind("apps", _TEMPLATE, ("apps/v1", "ReplicaSet")),
    "StatefulSet": WorkloadKind("apps", _TEMPLATE, ("apps/v1", "StatefulSet")),
    "DaemonSet": WorkloadKind("apps", _TEMPLATE, ("apps/v1", "DaemonSet")),
    "Job": WorkloadKind("batch", _TEMPLATE, ("batch/v1", "Job")),
    "CronJob": WorkloadKind("batch", ("spec", "jobTemplate", *_TEMPLATE), ("batch/v1", "Job")),
}

_SHORT_NAMES = {
    "po": "pod",
    "rc": "replicationcontroller",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "cj": "cronjob",
}
_TEMPLATE_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
_STAND_IN_HASH = "template"


def names_kind(written: str, kind: str) -> bool:
    """Whether kubectl would take `written`, such as "deploy" or "deployments.apps", for this kind."""
    written = written.lower().partition(".")[0]
    return _SHORT_NAMES.get(written, written) in (kind.lower(), f"{kind.lower()}s")


def is_workload(group: str, kind: str) -> bool:
    return kind in WORKLOAD_KINDS and WORKLOAD_KINDS[kind].group == group


def pod_of(kind: str, workload: dict[str, Any]) -> Pod:
    """A pod as the workload's controller would submit it. Raises `msgspec.ValidationError`."""
    template: Any = workload
    for key in WORKLOAD_KINDS[kind].template_path:
        template = template.get(key) if isinstance(template, dict) else None
    pod = from_builtins(template or {}, Pod)
    if owner := WORKLOAD_KINDS[kind].pod_owner:
        name = from_builtins(workload.get("metadata") or {}, Metadata).name
        if kind == "Deployment":
            pod.metadata.labels["pod-template-hash"] = _STAND_IN_HASH
            name = f"{name}-{_STAND_IN_HASH}"
        pod.metadata = msgspec.structs.replace(pod.metadata, owner_references=[OwnerReference(*owner, name, True)])
    return pod


def workload_of(metadata: Metadata) -> tuple[str, str]:
    """The kind and name of what a person would call the pod's workload."""
    owner = metadata.controller
    if owner is None:
        return "Pod", metadata.name or metadata.generate_name
    if owner.kind == "ReplicaSet":
        for label, kind in _TEMPLATE_HASH_LABELS.items():
            if label in metadata.labels and owner.name.endswith(suffix := f"-{metadata.labels[label]}"):
                return kind, owner.name.removesuffix(suffix)
    return owner.kind, owner.name
