"""A pod's quality-of-service class."""

from collections.abc import Sequence
from typing import Literal

from qosgate.kube.blocks import Block, pod_level
from qosgate.kube.pod import COMPUTE_RESOURCES

QosClass = Literal["Guaranteed", "Burstable", "BestEffort"]


def qos_class(blocks: Sequence[Block]) -> QosClass:
    """Always from the spec: a submitted `status.qosClass` is stored unchecked, so it proves nothing."""
    whole = pod_level(blocks)
    if whole is not None:
        return block_class(whole)
    first = block_class(blocks[0]) if blocks else "BestEffort"
    if first == "Burstable" or any(block_class(block) != first for block in blocks):
        return "Burstable"
    return first


def block_class(block: Block) -> QosClass:
    """The class of a pod made of this block alone. Zero counts as unset."""
    guaranteed = 0
    for resource in COMPUTE_RESOURCES:
        request = block.requests.get(resource, 0)
        if request != block.limits.get(resource, 0):
            return "Burstable"
        guaranteed += request > 0
    return ("BestEffort", "Burstable", "Guaranteed")[guaranteed]


def deciding_block(blocks: Sequence[Block]) -> Block | None:
    """The block that settles the class, or None where all containers agree on Guaranteed or BestEffort."""
    if (whole := pod_level(blocks)) is not None or qos_class(blocks) != "Burstable":
        return whole
    return next(block for block in blocks if block_class(block) != "Guaranteed")
