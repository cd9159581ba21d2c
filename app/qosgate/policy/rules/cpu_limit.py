"""A CPU limit freezes a container many times a second, even on an idle node. Remove, forbid or require it.

Reads resources.limits.cpu and resources.requests.cpu, of containers and of the pod.
"""

from qosgate.pods.blocks import Block
from qosgate.pods.limitrange import supplier_of_limit
from qosgate.pods.pod import COMPUTE_RESOURCES, CPU
from qosgate.policy.decision import quoted
from qosgate.policy.evaluation import Evaluation, Obstacle
from qosgate.policy.guards import limit_range_refusal
from qosgate.policy.keeping import against_removal
from qosgate.policy.pins import PinPlanner, Plan

_SETTING = "rules.cpuLimit.action"
_ZERO_REQUEST = Obstacle("zero-request", "its CPU request is 0, so it would have no share at all; set a request")
_ALL_OR_NONE = Obstacle(
    "pod-level", "with a CPU limit in spec.resources all limits go or none, and another has to stay"
)


def cpu_limit(evaluation: Evaluation) -> None:
    action = evaluation.rules.cpu_limit.action
    limited = [block for block in evaluation.blocks if block.limits.get(CPU)]
    if action == "require":
        _require(evaluation, limited)
        return
    if (previous := evaluation.previous) is not None:
        # A resize cannot take away a limit that the running pod has.
        limited = [block for block in limited if block.name in previous and CPU not in previous[block.name].limits]
    if action == "forbid":
        _forbid(evaluation, limited)
    elif action == "remove" and limited:
        _remove(evaluation, limited)


def _forbid(evaluation: Evaluation, limited: list[Block]) -> None:
    refilled = []
    for block in limited:
        supplier = supplier_of_limit(block, CPU, evaluation.namespace.limit_ranges)
        if supplier and evaluation.previous is not None:
            refilled.append(block)  # Whoever resizes a pod's memory has not asked for this limit.
            continue
        problem, remedy = f"CPU limit {block.limits[CPU]}", "remove resources.limits.cpu and keep the request"
        if supplier:
            remedy += f", and drop default.cpu and max.cpu from LimitRange {quoted(supplier.metadata.name)}"
        evaluation.object_to("cpuLimit", "action", "deny", "forbidden", block, problem, remedy)
    if refilled:
        _remove(evaluation, refilled)


def _require(evaluation: Evaluation, limited: list[Block]) -> None:
    if evaluation.pod_level in limited[-1:]:
        return
    for block in evaluation.containers:
        if not block.limits.get(CPU):
            problem = "a CPU limit of 0" if CPU in block.limits else "no CPU limit"
            evaluation.object_to("cpuLimit", "action", "deny", "missing", block, problem, "set resources.limits.cpu")


def _remove(evaluation: Evaluation, limited: list[Block]) -> None:
    # A pod-level limit is also the limit of each container that has none of its own.
    all_or_none = limited[-1] is evaluation.pod_level
    affected = evaluation.blocks if all_or_none else limited
    shared = list(against_removal(evaluation))
    planner = PinPlanner(evaluation)
    free: dict[Block, Plan] = {}
    for block in affected:
        limit = block.limits.get(CPU) or limited[-1].limits[CPU]
        what = f"CPU limit {limit}" if block.limits.get(CPU) else f"the pod's CPU limit {limit}"
        if evaluation.waived("cpuLimit", block, what):
            continue
        plan = planner.plan(block, limit)
        obstacles = [_ZERO_REQUEST, *plan.obstacles] if block.requests.get(CPU) == 0 else plan.obstacles
        if shared or obstacles:
            evaluation.keep("cpuLimit", block, f"{what} is kept", shared + obstacles)
        else:
            free[block] = plan

    late = _ALL_OR_NONE if all_or_none and len(free) < len(affected) else None
    if late is None and free and evaluation.namespace.limit_ranges:
        # The limits that stay must still add up to a LimitRange's minimum for the pod.
        proposed = [block.with_value("limits", CPU, None) if block in free else block for block in evaluation.blocks]
        late = limit_range_refusal(evaluation, proposed, CPU)
    late = late or evaluation.hold
    for block, plan in free.items():
        if late is None:
            evaluation.owed_pins += plan.pins
        if not block.limits.get(CPU):
            continue
        limit = block.limits[CPU]
        if late is not None:
            evaluation.keep("cpuLimit", block, f"CPU limit {limit} is kept", [late])
            continue
        _state_requests(evaluation, block)
        evaluation.change(block, "limits", CPU, None)
        text = f"CPU limit {limit} is removed and the request {block.requests[CPU]} stays ({_SETTING})"
        evaluation.report("cpuLimit", "changed", "removed", block, text, _SETTING)


def _state_requests(evaluation: Evaluation, block: Block) -> None:
    """Write down the requests that exist only because of the limit. A Pod arrives with that done; a file does not."""
    stated = block.written.requests if block.written else {}
    for resource in (CPU,) if block.container else COMPUTE_RESOURCES:
        if resource not in stated and resource in block.requests:
            evaluation.change(block, "requests", resource, block.requests[resource])
