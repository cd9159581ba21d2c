"""What is known about the namespace that a pod is created in."""

from collections.abc import Collection, Mapping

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
