"""Requests and limits, where they are set, stay within a range.

Reads resources.requests and resources.limits, of containers and of the pod.
"""

from collections.abc import Iterator

from qosgate.pods.quantity import UNIT, Quantity
from qosgate.policy.decision import RESOURCE_NAMES
from qosgate.policy.evaluation import Evaluation
from qosgate.policy.schema import CpuBounds, MemoryBounds


def bounds(evaluation: Evaluation) -> None:
    rule = evaluation.rules.bounds
    for resource, allowed in rule.by_resource():
        if not allowed.model_fields_set:
            continue
        for block in evaluation.blocks:
            for key, problem, remedy in _breaches(allowed, block.requests.get(resource), block.limits.get(resource)):
                problem = f"{RESOURCE_NAMES[resource]} {problem}"
                evaluation.object_to(
                    "bounds", f"{resource}.{key}", rule.action, "out-of-bounds", block, problem, remedy
                )


def _breaches(
    allowed: CpuBounds | MemoryBounds, request: Quantity | None, limit: Quantity | None
) -> Iterator[tuple[str, str, str]]:
    if request and allowed.min_request and request < allowed.min_request:
        yield "minRequest", f"request {request}", f"request at least {allowed.min_request}"
    if request and allowed.max_request and request > allowed.max_request:
        yield "maxRequest", f"request {request}", f"request at most {allowed.max_request}"
    if limit and allowed.max_limit and limit > allowed.max_limit:
        yield "maxLimit", f"limit {limit}", f"set a limit of at most {allowed.max_limit}"
    if request and limit and allowed.max_ratio and limit * UNIT > request * allowed.max_ratio:
        yield (
            "maxRatio",
            f"limit {limit} against a request of {request}",
            f"keep the limit within {allowed.max_ratio} times the request",
        )
