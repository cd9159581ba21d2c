"""A Namespace, of which only the labels and one annotation matter."""

import msgspec

from qosgate.kube.pod import ApiStruct, Identity

NAME_LABEL = "kubernetes.io/metadata.name"
HOLDS_ANNOTATION = "qosgate.io/held"


class NamespaceAnnotations(ApiStruct):
    holds: str | None = msgspec.field(default=None, name=HOLDS_ANNOTATION)


class NamespaceMetadata(Identity):
    labels: dict[str, str] = {}
    annotations: NamespaceAnnotations = msgspec.field(default_factory=NamespaceAnnotations)


class Namespace(ApiStruct):
    metadata: NamespaceMetadata
