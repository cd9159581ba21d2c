"""What the kubelet makes of a container's resources."""

from collections.abc import Sequence

from qosgate.kube.blocks import Block, containers_total, pod_level
from qosgate.kube.pod import CPU, MEMORY
from qosgate.kube.qos import qos_class
from qosgate.kube.quantity import UNIT, Quantity

PERIOD_MICROSECONDS = 100_000


def cpu_shares(block: Block) -> int:
    return min(max(block.requests.get(CPU, 0) * 1024 // UNIT, 2), 262_144)


def cpu_limit_in_effect(block: Block, blocks: Sequence[Block]) -> Quantity | None:
    whole = pod_level(blocks)
    return block.limits.get(CPU) or (whole.limits.get(CPU) if whole else None) or None


def cfs_quota_microseconds(limit: int) -> int:
    return max(limit * PERIOD_MICROSECONDS // UNIT, 1000)


def oom_score_adjustments(blocks: Sequence[Block], priority_class: str, node_memory: int) -> dict[Block, int]:
    containers = [block for block in blocks if block.container]
    qos = qos_class(blocks)
    if qos == "Guaranteed" or priority_class == "system-node-critical":
        return dict.fromkeys(containers, -997)
    if qos == "BestEffort":
        return dict.fromkeys(containers, 1000)
    # What a pod-level request leaves over is shared out evenly.
    whole, claimed = pod_level(blocks), containers_total(blocks, "requests", MEMORY) or 0
    spare = (whole.requests.get(MEMORY, claimed) - claimed) // len(containers) if whole and containers else 0
    smallest = min((block.requests.get(MEMORY, 0) for block in containers if block.role == "container"), default=0)
    adjustments = {}
    for block in containers:
        request = max(block.requests.get(MEMORY, 0), smallest if block.role == "sidecar" else 0)
        adjustments[block] = min(max(1000 - 1000 * (request + spare) // node_memory, 3), 999)
    return adjustments
