"""What in a pod reads a CPU limit, by the name of the container that has the limit. Another one may be the reader."""

from collections.abc import Iterable

import msgspec

from qosgate.kube.blocks import Block
from qosgate.kube.pod import PodSpec, ResourceFieldRef


class EnvReader(msgspec.Struct, frozen=True, gc=False):
    block: Block
    index: int
    name: str
    ref: ResourceFieldRef


def variables_reading_limits(blocks: Iterable[Block]) -> dict[str, list[EnvReader]]:
    readers: dict[str, list[EnvReader]] = {}
    for block in blocks:
        if container := block.container:
            for index, entry in enumerate(container.env):
                if entry.value_from and (ref := entry.value_from.cpu_limit_ref):
                    reader = EnvReader(block, index, entry.name, ref)
                    readers.setdefault(ref.container_name or container.name, []).append(reader)
    return readers


def volumes_reading_limits(spec: PodSpec) -> dict[str, str]:
    """The name of one such volume for each."""
    readers = {}
    for volume in spec.volumes:
        sources = volume.projected.sources if volume.projected else (volume,)
        for item in [item for each in sources or () if each.downward_api for item in each.downward_api.items]:
            if ref := item.cpu_limit_ref:
                readers[ref.container_name] = volume.name
    return readers
