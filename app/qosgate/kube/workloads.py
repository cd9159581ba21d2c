"""The objects that make pods, and the way from one to the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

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
    like_node: str = ""
    """Where this is only part of a DaemonSet, one of that part's nodes."""
    built_by: str = ""
    """The folder of the kustomization or chart."""
    value_lines: Mapping[tuple[str | None, str, str], tuple[str, int | None]] | None = None
    """The file and line of a built value, by its block's name, its section and its resource."""

    @property
    def kind_and_name(self) -> str:
        return f"{self.kind}/{self.name}"

    def __str__(self) -> str:
        where = f" on nodes like {self.like_node}" if self.like_node else self.built_by and f" from {self.built_by}"
        return f"{self.kind} {self.namespace}/{self.name}{where}"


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
    "ro": "rollout",
}
_TEMPLATE_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}
LABELS_OF_ONE_POD = frozenset(
    [
        *_TEMPLATE_HASH_LABELS,
        *("controller-revision-hash", "pod-template-generation", "job-name", "controller-uid"),
        *("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"),
        *(f"batch.kubernetes.io/{key}" for key in ("job-name", "controller-uid", "job-completion-index")),
    ]
)
"""Those that a controller adds, and that differ between a workload's pods or its revisions."""
_STAND_IN = "xxxxxxxx"  # Of the letters that a real hash has.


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
    name = "" if kind == "Pod" else from_builtins(workload.get("metadata") or {}, Metadata).name
    return pod_from_template(kind, name, template)


def pod_from_template(kind: str, name: str, template: Any) -> Pod:
    """With the owner and the labels that the controller adds. What cannot be foreseen has a stand-in."""
    pod = from_builtins(template or {}, Pod)
    labels, owner = {}, WORKLOAD_KINDS["Deployment" if kind == "Rollout" else kind].pod_owner
    match kind:
        case "Deployment" | "Rollout":
            labels = {label: _STAND_IN for label, each in _TEMPLATE_HASH_LABELS.items() if each == kind}
            name = f"{name}-{_STAND_IN}"
        case "StatefulSet":
            labels = {"controller-revision-hash": _STAND_IN, "statefulset.kubernetes.io/pod-name": f"{name}-0"}
        case "DaemonSet":
            labels = {"controller-revision-hash": _STAND_IN}
        case "Job" | "CronJob":
            name = f"{name}-00000000" if kind == "CronJob" else name
            own = {"job-name": name, "controller-uid": _STAND_IN}
            labels = own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
    if owner:
        owners = [OwnerReference(*owner, name, True)]
        pod.metadata = replace(pod.metadata, labels=labels | pod.metadata.labels, owner_references=owners)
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
