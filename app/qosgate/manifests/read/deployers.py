"""What Flux and Argo CD do to a folder on its way to the cluster, which no build of ours shows."""

import os
from collections.abc import Iterator
from typing import Any

from qosgate.manifests.read.items import Destination, Doubt, Inventory
from qosgate.manifests.read.objects import identity_of, title_of
from qosgate.manifests.read.other_policies import may_enforce
from qosgate.manifests.read.paths import repository_of
from qosgate.manifests.read.sources import Location, real_path
from qosgate.patching.documents import found_at

_DEPLOYERS = ("kustomize.toolkit.fluxcd.io", "argoproj.io")
_TELLING_WORDS = ("resources", "ResourceQuota", "LimitRange", "volume", "annotations")


def note_deployer(inventory: Inventory, manifest: Any, location: Location) -> None:
    if identity_of(manifest).group not in _DEPLOYERS:
        return
    root = repository_of(os.path.dirname(real_path(location.file))) or os.getcwd()
    spec = found_at(manifest, ("spec", "template", "spec")) or manifest.get("spec")
    for source in _sources(spec):
        # Of a path that is a template, only the folders before its first variable are known.
        known, variable, _ = source["path"].partition("{{")
        folder = real_path(os.path.join(root, (os.path.dirname(known) if variable else known).lstrip("/")))
        options = source["kustomize"] if isinstance(source.get("kustomize"), dict) else source
        if options.get("components") or any(word in str(options.get("patches")) for word in _TELLING_WORDS):
            why = f"{title_of(manifest)} at {location} patches it on its way to the cluster. Make the change by hand."
            inventory.doubts.append(Doubt(why, folder))
        if may_enforce(str(options.get("patches"))):
            inventory.enforcing_paths.add(folder)
        forced = options.get("targetNamespace") or options.get("namespace")
        namespace = forced or found_at(spec, ("destination", "namespace"))
        if isinstance(namespace, str) and "{" not in namespace:
            inventory.destinations.append(Destination(folder, namespace, bool(forced)))


def _sources(spec: Any) -> Iterator[dict[str, Any]]:
    several = found_at(spec, ("sources",))
    for each in (spec, found_at(spec, ("source",)), *(several if isinstance(several, list) else ())):
        if isinstance(found_at(each, ("path",)), str):
            yield each
