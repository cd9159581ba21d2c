"""Keeps a patched pod resizable, in any mode, since the need comes from an earlier patch.

Its resize may be rejected for lack of a limit, or capped by a LimitRange's default.
"""

from collections.abc import Sequence
from datetime import datetime

from qosgate.engine.changes import ResourceChange
from qosgate.engine.decision import Decision
from qosgate.engine.facts import Facts
from qosgate.engine.keep import recent_refusal
from qosgate.engine.reinvocation import Limits, limit_to_put_back
from qosgate.kube.blocks import Block, blocks_of, with_values
from qosgate.kube.limitrange import default_limits, supplier_of_limit
from qosgate.kube.pod import CPU, Pod
from qosgate.kube.qos import QosClass, qos_class
from qosgate.kube.quantity import Quantity


def restoring_changes(
    running: Pod, decision: Decision, removed: Limits, facts: Facts, now: datetime
) -> list[ResourceChange]:
    """`decision` is about the resize, and `removed` is from the running pod's record."""
    before, rule = blocks_of(running.spec), decision.policy.rules.cpu_limit
    removed = {each.name: removed[each.name] for each in before if each.name in removed and CPU not in each.limits}
    resized = decision.after if decision.mode == "enforce" else decision.before
    refills = _refills_of_init_containers(resized, removed, facts)
    if decision.mode == "enforce" and rule.action == "forbid":
        return refills
    qos = qos_class(before)
    is_demanded = _needs_limits(running, qos, facts) or recent_refusal(running, rule, facts, now) is not None
    without_refills = with_values(resized, "limits", CPU, dict.fromkeys(each.block.name for each in refills))
    return refills + _restored_limits(without_refills, removed, qos, facts, is_demanded=is_demanded)


def _refills_of_init_containers(resized: Sequence[Block], removed: Limits, facts: Facts) -> list[ResourceChange]:
    """One that is no sidecar cannot be resized, so the API server would reject the default that it has filled in."""
    return [
        ResourceChange(block, "limits", CPU, block.limits[CPU], None, "cpuLimit", limit_range=supplier.metadata.name)
        for block in resized
        if block.role == "init container"
        and block.name in removed
        and (supplier := supplier_of_limit(block, CPU, facts.limit_ranges.value))
    ]


def _needs_limits(pod: Pod, qos: QosClass, facts: Facts) -> bool:
    return any(each.keys_needing_limit(CPU) for each in facts.limit_ranges.value) or any(
        each.counts("limits", CPU) and each.covers(pod.spec, qos) for each in facts.quotas.value
    )


def _restored_limits(
    resized: Sequence[Block], removed: Limits, qos: QosClass, facts: Facts, *, is_demanded: bool
) -> list[ResourceChange]:
    limit_ranges = facts.limit_ranges.value
    not_the_authors = default_limits(CPU, limit_ranges) | ({None} if is_demanded else set())
    blocks = [each for each in resized if each.name in removed and each.role in ("container", "sidecar")]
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
