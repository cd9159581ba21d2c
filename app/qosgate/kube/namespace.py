"""A Namespace, of which only the labels matter."""

from qosgate.kube.pod import ApiStruct, Identity

NAME_LABEL = "kubernetes.io/metadata.name"


class NamespaceMetadata(Identity):
    labels: dict[str, str] = {}


class Namespace(ApiStruct):
    metadata: NamespaceMetadata
