"""Finds, without a search of everything, what else among the inputs may bear on a workload."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from qosgate.engine.demands import Manifest, as_enforced, demands_of
from qosgate.engine.facts import Constraint
from qosgate.kube.autoscaler import Autoscaler
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.quota import Quota
from qosgate.kube.workloads import Workload, workload_of
from qosgate.manifests.read.items import Destination, Doubt, Inventory, Item
from qosgate.manifests.read.sources import real_path

Alike = list[tuple[Constraint, Item]]
"""Any one of them would do to a workload what the others would."""


class Doubts:
    def __init__(self, inventory: Inventory) -> None:
        self._by_folder: dict[str, list[Doubt]] = defaultdict(list)
        self._by_namespace: dict[str, list[Doubt]] = defaultdict(list)
        self._destinations: dict[str, list[Destination]] = defaultdict(list)
        self._alike: dict[tuple[str, bool], dict[str, Alike]] = defaultdict(lambda: defaultdict(list))
        """By the one workload's name that they concern, if any, and by whether they name their namespace."""
        self._inventory = inventory
        for doubt in inventory.doubts:
            self._by_folder[doubt.folder].append(doubt)
            for namespace in doubt.namespaces:
                self._by_namespace[namespace].append(doubt)
        for destination in inventory.destinations:
            self._destinations[destination.folder].append(destination)
        for item in inventory.items:
            if isinstance(each := item.value, Quota | LimitRange | Autoscaler):
                target = each.spec.scale_target_ref.name if isinstance(each, Autoscaler) else ""
                self._alike[target, item.names_its_namespace][_effect(each)].append((each, item))
        self.demands = demands_of(self._policies_as_deployed())

    def about(self, item: Item, namespace: str | None) -> Iterator[Doubt]:
        """`namespace` is a workload's, and None for any other object."""
        for folder in _folders_of(item) if self._by_folder else ():
            for doubt in self._by_folder.get(folder, ()):
                # What names its namespace concerns a neighbour only if that may be given the same.
                if not (doubt.namespaces and namespace and item.identity.namespace):
                    yield doubt
        yield from self._by_namespace.get(namespace or "", ())

    def destinations_of(self, item: Item) -> list[str]:
        """The namespaces that Flux or Argo CD deploys it to."""
        folders = _folders_of(item) if self._destinations else ()
        found = [each for folder in folders for each in self._destinations.get(folder, ())]
        return [each.namespace for each in found if each.is_forced or not item.identity.namespace]

    def _policies_as_deployed(self) -> Iterator[Manifest]:
        """The other policies among the inputs, after what Flux, Argo CD or an unbuilt overlay may do to them."""
        for policy, file in self._inventory.other_policies:
            folders = _with_parents([real_path(file)])
            deployed = policy if self._inventory.enforcing_paths.isdisjoint(folders) else as_enforced(policy)
            yield deployed
            for each in (one for folder in folders for one in self._destinations.get(folder, ())):
                if each.is_forced and isinstance(metadata := policy.get("metadata"), dict):
                    yield {**deployed, "metadata": {**metadata, "namespace": each.namespace}}

    def of_unsure_namespace(self, workload: Workload, *, is_placed: bool) -> Iterator[Alike]:
        """Those that name no namespace, and unless the workload `is_placed` in one, all others too."""
        for target in {"", workload.name, workload_of(workload.pod.metadata)[1]}:
            for names_one in [False] if is_placed else [False, True]:
                yield from self._alike.get((target, names_one), {}).values()


def _effect(each: Quota | LimitRange | Autoscaler) -> str:
    if isinstance(each, Quota):
        return repr((sorted(each.spec.hard), each.spec.scopes, each.spec.scope_selector))
    return repr(each.spec)


def _folders_of(item: Item) -> list[str]:
    files = [item.location.file, *(each.part.source.name for each in item.patches)]
    return _with_parents([*map(real_path, files), *filter(None, [item.unit.folder])])


def _with_parents(paths: list[str]) -> list[str]:
    return list(dict.fromkeys([*paths, *(str(up) for path in paths for up in PurePath(path).parents), os.sep]))
