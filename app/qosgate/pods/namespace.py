"""What is known about the namespace that a pod is created in."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from qosgate.pods.autoscaler import Autoscaler
from qosgate.pods.limitrange import LimitRange
from qosgate.pods.pod import ApiStruct, Identity
from qosgate.pods.quota import Quota

NAME_LABEL = "kubernetes.io/metadata.name"


class NamespaceMetadata(Identity):
    labels: dict[str, str] = {}


class Namespace(ApiStruct):
    metadata: NamespaceMetadata


class NamespaceFacts(msgspec.Struct, frozen=True, gc=False):
    name: str
    labels: Mapping[str, str]
    limit_ranges: Collection[LimitRange] = ()
    quotas: Collection[Quota] = ()
    autoscalers: Collection[Autoscaler] = ()
    doubt: str | None = None
    """Why the above may be incomplete."""


def bare_namespace(name: str) -> NamespaceFacts:
    return NamespaceFacts(name, {NAME_LABEL: name})


Constraint = Namespace | LimitRange | Quota | Autoscaler


class Surroundings:
    """Namespaces' facts from a fixed set of objects. Of two with one kind and name, the later counts."""

    def __init__(self, constraints: Iterable[Constraint] = ()) -> None:
        self._labels: dict[str, dict[str, str]] = {}
        self._objects: dict[tuple[type, str], dict[str, Any]] = {}
        for each in constraints:
            if isinstance(each, Namespace):
                self._labels[each.metadata.name] = each.metadata.labels
            else:
                self._objects.setdefault((type(each), each.metadata.namespace), {})[each.metadata.name] = each

    def about(self, name: str) -> NamespaceFacts:
        limit_ranges, quotas, autoscalers = (
            self._objects.get((kind, name), {}).values() for kind in (LimitRange, Quota, Autoscaler)
        )
        return NamespaceFacts(name, {**self._labels.get(name, {}), NAME_LABEL: name}, limit_ranges, quotas, autoscalers)
