"""The one way in which a CPU limit changes, from old to new or to none: past the keep checks, and with its pins."""

from collections.abc import Iterator

from qosgate.engine.changes import ResourceChange
from qosgate.engine.draft import Draft
from qosgate.engine.keep_checks import reasons_to_keep
from qosgate.engine.pins import PinPlan, PinPlanner
from qosgate.engine.reasons import Explanation, Reason
from qosgate.engine.rules.results import Proposal
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.pod import COMPUTE_RESOURCES, CPU
from qosgate.kube.quantity import Quantity
from qosgate.policy.schema import RuleName


def change_limits(draft: Draft, rule: RuleName, proposal: Proposal) -> None:
    # A pod-level limit is also the limit of each container that has none of its own.
    pod_limit = draft.blocks[-1].limits.get(CPU) if None in proposal.values else None
    shared_reasons, planner = reasons_to_keep(draft, "limit"), PinPlanner(draft)
    free: list[tuple[Block, PinPlan]] = []
    for block in draft.blocks:
        limit = block.limits.get(CPU) if block.name in proposal.values else pod_limit
        if limit is None or (draft.policy.exemptions and draft.excuse(rule, block, _stays(block, limit))):
            continue
        plan = planner.plan(block, limit)
        if block.requests.get(CPU) == 0:
            plan.reasons.insert(0, Reason.ZERO_REQUEST.explain())
        if shared_reasons or plan.reasons:
            draft.keep(rule, block, _stays(block, limit), shared_reasons + plan.reasons)
        else:
            free.append((block, plan))

    limited = [block for block, _ in free if block.name in proposal.values]
    values = {block.name: proposal.values[block.name] for block in limited}
    if pod_limit and len(free) < len(draft.blocks):
        last_reason: Explanation | None = Reason.POD_LEVEL_LIMIT.explain()
    else:
        last_reason = _limit_range_total(draft, values) or draft.unchangeable
    if last_reason:
        for block in limited:
            draft.keep(rule, block, _stays(block, block.limits[CPU]), [last_reason])
    elif limited:
        for block in limited:
            draft.changes += _unwritten_requests(block)
        draft.accept(rule, proposal, values)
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
    resources = (CPU,) if block.container else COMPUTE_RESOURCES
    for resource in resources:
        if resource not in written and (request := block.requests.get(resource)) is not None:
            yield ResourceChange(block, "requests", resource, request, request)
