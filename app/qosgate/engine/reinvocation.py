"""Judging a pod again within one admission, after qosgate has removed limits and others have had their turn.

The pod is judged as if it still had its author's limits. What has to be done to the real one follows from that.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from qosgate.engine import keep
from qosgate.engine.changes import Change, ResourceChange
from qosgate.engine.decision import Decision
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import Quantity

Limits = Mapping[str | None, Quantity]
"""CPU limits, by the block's name."""


def with_authors_limits(received: Sequence[Block], removed: Limits) -> list[Block]:
    """A limit rises with a request that another webhook has raised past it."""
    limits = {
        block.name: max(removed[block.name], block.requests.get(CPU, removed[block.name]))
        for block in received
        if block.name in removed
    }
    return with_values(received, "limits", CPU, limits)


def checks_on_reinvocation(blocks: Sequence[Block], removed: Limits) -> list[keep.KeepCheck]:
    """A limit that has risen to meet its request does not make the pod Guaranteed."""
    has_risen = any(block.limits[CPU] > removed[block.name] for block in blocks if block.name in removed)
    return [check for check in keep.KEEP_CHECKS if not (has_risen and check is keep.guaranteed)]


def relative_to(received: Sequence[Block], decision: Decision) -> Decision:
    """Leaves out the removal of a limit that is gone, and puts back one that has to stay after all."""
    actual = {block.name: block.limits.get(CPU) for block in received}

    def is_done(change: Change) -> bool:
        return isinstance(change, ResourceChange) and change.new is None and actual[change.block.name] is None

    changes = [change for change in decision.changes if not is_done(change)]
    for block in decision.after:
        if (limit := block.limits.get(CPU)) and limit != actual[block.name]:
            changes.append(ResourceChange(block, "limits", CPU, actual[block.name], limit))
    return replace(decision, before=tuple(received), changes=tuple(changes))
