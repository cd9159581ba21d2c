"""What else keeps an object, by the marks that it leaves. An edit in the cluster lasts only until its next sync."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qosgate.formats.text import quoted


class Manager(NamedTuple):
    name: str
    place: str
    """Where an edit has to be made."""


# The first mark that is there counts, so a tool comes before those whose marks it passes on.
_MARKS = {
    "generate.kyverno.io/policy-name": Manager("Kyverno", "the generate rule of its policy {}"),
    "capsule.clastix.io/tenant": Manager("Capsule", "the Tenant {}"),
    "hnc.x-k8s.io/inherited-from": Manager("HNC", "the namespace {}, which passes it down"),
    "resourcequota.management.cattle.io/default-resource-quota": Manager("Rancher", "the namespace's project"),
    "helm.toolkit.fluxcd.io/name": Manager("Flux", "the values or the chart of the HelmRelease {}"),
    "kustomize.toolkit.fluxcd.io/name": Manager("Flux", "the Git source of the Kustomization {}"),
    "argocd.argoproj.io/tracking-id": Manager("Argo CD", "the Git source of the Application {}"),
    "argocd.argoproj.io/instance": Manager("Argo CD", "the Git source of the Application {}"),
    "configsync.gke.io/resource-id": Manager("Config Sync", "its Git source"),
    "meta.helm.sh/release-name": Manager("Helm", "the values or the chart of the release {}"),
}
_FIELD_MANAGERS = {
    "argocd-controller": Manager("Argo CD", "the Git source of its Application"),
    "Terraform": Manager("Terraform", "its configuration"),
}


def manager_of(metadata: Mapping[str, Any]) -> Manager | None:
    marks = metadata.get("annotations", {}) | metadata.get("labels", {})
    for key, (name, place) in _MARKS.items():
        if key in marks:
            return Manager(name, place.format(quoted(marks[key].partition(":")[0])))
    for owner in metadata.get("ownerReferences", ()):
        if owner["kind"] != "Namespace":
            return Manager("A controller", f"the {owner['kind']} {quoted(owner['name'])}, which owns it")
    for entry in metadata.get("managedFields", ()):
        if manager := _FIELD_MANAGERS.get(entry.get("manager")):
            return manager
    if (tool := marks.get("app.kubernetes.io/managed-by")) and tool != "kubectl":
        return Manager(quoted(tool), "the source that it is made from")
    return None
