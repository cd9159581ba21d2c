"""What a set of files deploys, and what could not be made out."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from qosgate.engine.cluster_quotas import ClusterQuota
from qosgate.engine.demands import Manifest
from qosgate.engine.facts import Constraint
from qosgate.kube.priority import PriorityClass
from qosgate.kube.workloads import Workload
from qosgate.manifests.read.documents import Part, Place
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.read.objects import ObjectId
from qosgate.manifests.read.sources import Location, Unread
from qosgate.patching.documents import JsonPath

_CONSTRAINT_KIND = re.compile(r"\b(LimitRange|ResourceQuota|HorizontalPodAutoscaler)\b")
_OTHER_POLICY = re.compile(
    r"\b(kyverno\.io|gatekeeper\.sh|clastix\.io|hnc\.x-k8s\.io|quota\.openshift\.io)/v|AdmissionPolicy\b"
)
_NAMESPACE = re.compile(r"""\bnamespace["']?\s*:\s*["']?([a-z0-9-]+|\S)""")


class Unit(NamedTuple):
    """Objects that get deployed together."""

    kind: Literal["files", "overlay", "base", "chart"]
    """A base is a kustomization that another one builds on."""
    folder: str = ""


FILES = Unit("files")


@dataclass(frozen=True, eq=False)
class KustomizePatch:
    """One of a kustomization's."""

    part: Part
    is_json_patch: bool


@dataclass(eq=False, slots=True)
class Item:
    """One object as it gets deployed."""

    value: Workload | Constraint | PriorityClass
    identity: ObjectId
    unit: Unit
    location: Location
    template_path: JsonPath = ()
    place: Place | None = None
    is_shown: bool = True
    """Otherwise the user has not asked about it, and it only must not come to harm."""
    left: str | None = None
    """Why it is not to be edited."""
    patches: tuple[KustomizePatch, ...] = ()
    """Those that it goes through, in order."""
    limit_patch: KustomizePatch | None = None
    """The last of them to give it a CPU limit."""
    indexes: dict[tuple[KustomizePatch, str], int] | None = None
    """The index by which a JSON Patch addresses the container with some name."""
    pod_spec: Any = None
    """With every field, where the inventory keeps that."""

    @property
    def names_its_namespace(self) -> bool:
        """A variable, as in OpenShift's template for new projects, may stand for any."""
        return bool(self.identity.namespace) and "$" not in self.identity.namespace

    @property
    def namespace(self) -> str:
        """Where it is taken to be deployed."""
        return self.value.namespace if isinstance(self.value, Workload) else self.value.metadata.namespace


class Doubt(NamedTuple):
    """Something unread or unbuilt that may bear on other workloads."""

    why: str
    folder: str = ""
    """It concerns those in here."""
    namespaces: frozenset[str] = frozenset()
    """And those in these."""
    only_added_values: bool = False


class Destination(NamedTuple):
    """The namespace that a folder is deployed to."""

    folder: str
    namespace: str
    is_forced: bool
    """Otherwise it is only for the objects that name none."""


@dataclass
class Inventory:
    items: list[Item] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    unjudged: list[Unjudged] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    destinations: list[Destination] = field(default_factory=list)
    other_policies: list[tuple[Manifest, str]] = field(default_factory=list)
    """Each with its file."""
    enforcing_paths: set[str] = field(default_factory=set)
    """Files and folders whose policies may be taken out of audit by a patch that was not applied here."""
    cluster_quotas: list[ClusterQuota] = field(default_factory=list)
    keeps_pod_specs: bool = False
    """For dry runs. They would double what a large input takes."""

    def add(self, item: Item, pod_spec: Any) -> None:
        item.pod_spec = pod_spec if self.keeps_pod_specs else None
        self.items.append(item)

    @property
    def workloads(self) -> list[tuple[Workload, Item]]:
        return [(each.value, each) for each in self.items if isinstance(each.value, Workload)]


def doubt_about(file: str, folder: str, text: str | None, default_namespace: str) -> Doubt | None:
    """`text` is what could not be parsed, or None if not even that could be had."""
    why = f"{file} could not be read, and may hold a quota, LimitRange or autoscaler for it. Correct that file first."
    if text is None:
        return Doubt(why, folder)
    if _OTHER_POLICY.search(text) and "cpu" in text:
        return Doubt(f"{file} could not be read, and may demand CPU limits. Correct that file first.", os.sep)
    if not (kinds := set(_CONSTRAINT_KIND.findall(text))):
        return None
    named = frozenset(each if each[0].isalnum() else default_namespace for each in _NAMESPACE.findall(text))
    return Doubt(why, folder, named or frozenset([default_namespace]), kinds == {"HorizontalPodAutoscaler"})
