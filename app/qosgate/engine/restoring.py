"""Gives a patched pod its limits back in a resize that would otherwise be rejected, or capped by a default."""

from collections.abc import Sequence

from qosgate.engine.changes import ResourceChange
from qosgate.engine.facts import Facts
from qosgate.engine.reinvocation import Limits, limit_to_put_back
from qosgate.kube.blocks import Block, blocks_of, with_values
from qosgate.kube.limitrange import default_limits
from qosgate.kube.pod import CPU, Pod
from qosgate.kube.qos import qos_class
from qosgate.kube.quantity import Quantity


def restored_limits(running: Pod, resized: Sequence[Block], removed: Limits, facts: Facts) -> list[ResourceChange]:
    """`resized` is the pod as it would otherwise be stored, and `removed` is from the running pod's record."""
    before, limit_ranges = blocks_of(running.spec), facts.limit_ranges.value
    qos = qos_class(before)
    is_demanded = any(each.keys_needing_limit(CPU) for each in limit_ranges) or any(
        each.counts("limits", CPU) and each.covers(running.spec, qos) for each in facts.quotas.value
    )
    not_the_authors = default_limits(CPU, limit_ranges) | ({None} if is_demanded else set())
    # An init container that is no sidecar cannot be resized.
    freed = {block.name for block in before if CPU not in block.limits and block.role in ("container", "sidecar")}
    blocks = [each for each in resized if each.name in removed and each.name in freed]
    limits: dict[str | None, Quantity | None] = {
        block.name: limit_to_put_back(block, removed) for block in blocks if block.limits.get(CPU) in not_the_authors
    }
    if limits and qos_class(with_values(resized, "limits", CPU, limits)) != qos:
        # A resize cannot make the pod Guaranteed again.
        name, limit = next(iter(limits.items()))
        limits[name] = Quantity((limit or 0) + 1)
    if any(each.refusing_key(with_values(resized, "limits", CPU, limits), CPU) for each in limit_ranges):
        return []
    return [
        ResourceChange(block, "limits", CPU, block.limits.get(CPU), limits[block.name], "cpuLimit", is_restored=True)
        for block in blocks
        if block.name in limits and limits[block.name] != block.limits.get(CPU)
    ]
