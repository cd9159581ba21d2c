"""Helm releases that a controller installs. Their charts are not here, so none of them can be called clean."""

from typing import Any

from qosgate.manifests.read import causes
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.read.objects import identity_of
from qosgate.manifests.read.sources import Location
from qosgate.patching.documents import found_at

_RELEASES = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("helm.fluxcd.io", "HelmRelease"),
    ("helm.cattle.io", "HelmChart"),
    ("helm.crossplane.io", "Release"),
    ("addons.cluster.x-k8s.io", "HelmChartProxy"),
}


def is_release(manifest: Any) -> bool:
    if not isinstance(manifest, dict):
        return False
    group, kind, _, _ = identity_of(manifest)
    if group == "argoproj.io":
        spec = found_at(manifest, ("spec", "template", "spec")) or manifest.get("spec")
        return _names_a_chart([found_at(spec, ("source",))]) or _names_a_chart(found_at(spec, ("sources",)))
    if "kind" not in manifest:  # A helmfile, or Rancher's fleet.yaml.
        return _names_a_chart(manifest.get("releases")) or _names_a_chart([manifest.get("helm")])
    return (group, kind) in _RELEASES


def cause_in(manifest: Any) -> causes.Cause:
    """Of the limits in an object that makes no pod of its own, or in YAML that is no object."""
    is_values = isinstance(manifest, dict) and "kind" not in manifest
    return causes.HELM_VALUES if is_values or is_release(manifest) else causes.NO_POD


def unjudged_release(location: Location, title: str) -> Unjudged:
    kind, why = causes.RELEASE
    return Unjudged(*location, title, f"{title} is not judged: {why}", kind)


def _names_a_chart(sources: Any) -> bool:
    entries = [each for each in sources if isinstance(each, dict)] if isinstance(sources, list) else []
    return any(each.keys() & {"chart", "helm"} or str(each.get("repoURL")).startswith("oci://") for each in entries)
