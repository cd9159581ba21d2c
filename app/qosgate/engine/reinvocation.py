"""Judging a pod whose limits qosgate has removed once, and which a LimitRange or a webhook has changed since.

The pod is judged as if it still had its author's limits. What has to be done to the real one follows from that.
"""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from qosgate.engine import keep_checks as keep
from qosgate.engine.changes import ResourceChange, is_removal
from qosgate.engine.decision import Decision
from qosgate.engine.quota_file import mounted_file
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import Quantity

Limits = Mapping[str | None, Quantity]
"""CPU limits, by the block's name."""


def limit_to_put_back(block: Block, removed: Limits) -> Quantity:
    """The request may have been raised past it since."""
    return max(removed[block.name], block.requests.get(CPU, removed[block.name]))


def limits_behind_mounts(received: Sequence[Block], defaults: Collection[Quantity | None]) -> Limits:
    """A copy of a patched pod, or a fixed file, is given a LimitRange's default. Its mounts tell what it had."""
    return {
        block.name: file.cpu
        for block in received
        if block.container and block.limits.get(CPU) in defaults and (file := mounted_file(block.container))
    }


def with_authors_limits(
    received: Sequence[Block], removed: Limits, defaults: Collection[Quantity | None]
) -> tuple[list[Block], list[keep.KeepCheck]]:
    """With the keep checks that apply to those blocks."""
    limits, has_risen = {}, False
    for block in received:
        # Under a default, the first call left the limit in place, and another webhook may have scaled it since.
        is_in_place = defaults and CPU in block.limits and block.limits[CPU] not in defaults
        if block.name in removed and not is_in_place:
            limits[block.name] = limit_to_put_back(block, removed)
            has_risen |= limits[block.name] > removed[block.name]
    # A limit that has risen to meet a raised request does not make the pod Guaranteed.
    checks = [check for check in keep.KEEP_CHECKS if not (has_risen and check is keep.guaranteed)]
    return with_values(received, "limits", CPU, limits), checks


def relative_to(received: Sequence[Block], decision: Decision) -> Decision:
    """Leaves out the removal of a limit that is gone, and puts back one that has to stay after all."""
    actual = {block.name: block.limits.get(CPU) for block in received}
    changes = [each for each in decision.changes if not (is_removal(each) and actual[each.block.name] is None)]
    for block in decision.after:
        if (limit := block.limits.get(CPU)) and limit != actual[block.name]:
            changes.append(ResourceChange(block, "limits", CPU, actual[block.name], limit))
    return replace(decision, before=tuple(received), changes=tuple(changes))
