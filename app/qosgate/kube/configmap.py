"""A ConfigMap."""

from qosgate.kube.pod import ApiStruct, Metadata


class ConfigMap(ApiStruct):
    metadata: Metadata
    data: dict[str, str] = {}
