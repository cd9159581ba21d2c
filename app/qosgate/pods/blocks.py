"""The one walker over a pod: every `resources` block, with the API server's defaults filled in."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from qosgate.pods.pod import COMPUTE_RESOURCES, Container, PodSpec, ResourceList, Resources
from qosgate.pods.quantity import Quantity

Section = Literal["requests", "limits"]
Role = Literal["container", "init container", "sidecar", "pod"]


class Block(msgspec.Struct, eq=False, gc=False):
    """The requests and limits of one container or, with no container, of the pod as a whole."""

    role: Role
    path: tuple[str | int, ...]
    """From the pod spec to the object that holds `resources`."""
    container: Container | None
    name: str | None
    written: Resources | None
    requests: ResourceList
    limits: ResourceList

    @property
    def title(self) -> str:
        # Cut to the longest valid name, since one message can be repeated for every container.
        return "spec.resources" if self.name is None else f'{self.role} "{self.name[:63]}"'

    def section(self, section: Section) -> ResourceList:
        return self.requests if section == "requests" else self.limits

    def put(self, section: Section, resource: str, value: Quantity | None) -> None:
        if value is None:
            self.section(section).pop(resource, None)
        else:
            self.section(section)[resource] = value

    def with_value(self, section: Section, resource: str, value: Quantity | None) -> "Block":
        copy = replace(self, requests={**self.requests}, limits={**self.limits})
        copy.put(section, resource, value)
        return copy


def blocks_of(spec: PodSpec) -> list[Block]:
    """Init containers and sidecars in order, then containers, then `spec.resources` if it is there."""
    blocks = []
    for index, container in enumerate(spec.init_containers):
        role: Role = "sidecar" if container.restart_policy == "Always" else "init container"
        blocks.append(_container_block(role, ("initContainers", index), container))
    for index, container in enumerate(spec.containers):
        blocks.append(_container_block("container", ("containers", index), container))
    if spec.resources is not None:
        blocks.append(_pod_block(spec.resources, blocks))
    return blocks


def pod_level(blocks: Sequence[Block]) -> Block | None:
    return blocks[-1] if blocks and blocks[-1].role == "pod" else None


def containers_total(blocks: Sequence[Block], section: Section, resource: str) -> int | None:
    """The most that the containers hold at any one time, or None if none of them names the resource."""
    running = peak = 0
    named = False
    for block in blocks:
        value = block.section(section).get(resource)
        if value is None or block.role == "pod":
            continue
        named = True
        if block.role == "init container":
            peak = max(peak, running + value)
        else:
            running += value
    return max(running, peak) if named else None


def pod_total(blocks: Sequence[Block], section: Section, resource: str) -> int | None:
    whole = pod_level(blocks)
    if whole is not None and resource in whole.section(section):
        return whole.section(section)[resource]
    return containers_total(blocks, section, resource)


def _container_block(role: Role, path: tuple[str, int], container: Container) -> Block:
    written = container.resources
    if written is None:
        return Block(role, path, container, container.name, None, {}, {})
    return Block(role, path, container, container.name, written, written.limits | written.requests, {**written.limits})


def _pod_block(written: Resources, containers: list[Block]) -> Block:
    # Requests are derived only beside a limit, and the containers' hugepages are lifted up as limits first.
    has_limits = written.limits or (
        written.requests
        and any(
            name.startswith("hugepages-") and name not in written.requests
            for block in containers
            for name in block.limits
        )
    )
    derived = {
        resource: Quantity(total)
        for resource in COMPUTE_RESOURCES
        if has_limits and (total := containers_total(containers, "requests", resource)) is not None
    }
    return Block("pod", (), None, None, written, written.limits | derived | written.requests, {**written.limits})
