"""Removes the CPU limits that a rule proposes to, except where that could do harm."""

from collections.abc import Callable, Iterable, Iterator
from typing import Final

from qosgate.engine.changes import ResourceChange
from qosgate.engine.draft import Draft
from qosgate.engine.keep_checks import KeepCheck, reasons_to_keep
from qosgate.engine.pins import PinPlan
from qosgate.engine.reasons import Explanation, Reason
from qosgate.engine.rules.results import Proposal
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.pod import COMPUTE_RESOURCES, CPU
from qosgate.kube.quantity import Quantity

_RULE: Final = "cpuLimit"


def remove_limits(
    draft: Draft, proposal: Proposal, checks: Iterable[KeepCheck], plan_pins: Callable[[Block, Quantity], PinPlan]
) -> None:
    # A pod-level limit is also the limit of each container that has none of its own.
    pod_limit = draft.blocks[-1].limits[CPU] if None in proposal.values else None
    shared_reasons = reasons_to_keep(draft, checks)
    free: list[tuple[Block, PinPlan]] = []
    for block in draft.blocks:
        limit = block.limits[CPU] if block.name in proposal.values else pod_limit
        if limit is None or (draft.policy.exemptions and draft.excuse(_RULE, block, _stays(block, limit))):
            continue
        plan = plan_pins(block, limit)
        if block.requests.get(CPU) == 0:
            plan.reasons.insert(0, Reason.ZERO_REQUEST.explain())
        if shared_reasons or plan.reasons:
            draft.keep(_RULE, block, _stays(block, limit), shared_reasons + plan.reasons)
        else:
            free.append((block, plan))

    limited = [block for block, _ in free if block.name in proposal.values]
    values = dict.fromkeys([block.name for block in limited])
    if pod_limit and len(free) < len(draft.blocks):
        last_reason: Explanation | None = Reason.POD_LEVEL_LIMIT.explain()
    else:
        last_reason = _limit_range_total(draft, values) or draft.unchangeable
    if last_reason:
        for block in limited:
            draft.keep(_RULE, block, _stays(block, block.limits[CPU]), [last_reason])
    elif limited:
        for block in limited:
            draft.changes += _unwritten_requests(block)
        draft.accept(_RULE, proposal, values)
        draft.changes += [pin for _, plan in free for pin in plan.pins]


def _stays(block: Block, limit: Quantity) -> str:
    return f"keeps its CPU limit of {limit}" if block.limits.get(CPU) else f"keeps the pod's CPU limit of {limit}"


def _limit_range_total(draft: Draft, values: dict[str | None, Quantity | None]) -> Explanation | None:
    """The limits that stay must still add up to a LimitRange's minimum for the pod."""
    if limit_ranges := draft.facts.limit_ranges.value:
        proposed = with_values(draft.blocks, "limits", CPU, values)
        for each in limit_ranges:
            if key := each.refusing_key(proposed, CPU):
                return Reason.LIMIT_RANGE_TOTAL.explain(name=quoted(each.metadata.name), key=f"{key}.cpu")
    return None


def _unwritten_requests(block: Block) -> Iterator[ResourceChange]:
    """Write down the requests that exist only because of the limit. A Pod arrives with that done; a file does not."""
    written = block.written.requests if block.written else {}
    for resource in (CPU,) if block.container else COMPUTE_RESOURCES:
        if resource not in written and (request := block.requests.get(resource)) is not None:
            yield ResourceChange(block, "requests", resource, request, request)
