"""Mistakes that the API server refuses, and that a patch could hide by accident.

Mutation comes before validation: removing the limit from "request 2, limit 1" would get that pod admitted.
Only certain refusals belong here, because a pod that is called invalid is not judged any further.
"""

from collections.abc import Sequence

from qosgate.pods.blocks import Block, containers_total, pod_level
from qosgate.pods.pod import COMPUTE_RESOURCES, Container
from qosgate.pods.quantity import UNIT, Quantity


def why_invalid(blocks: Sequence[Block]) -> str | None:
    names = set()
    has_container = False
    for block in blocks:
        if problem := _resource_problem(block) or (block.container and _env_problem(block.container)):
            return f"{block.title}: {problem}"
        if block.name in names:
            return f"{block.title}: the name is used twice"
        names.add(block.name)
        has_container |= block.role == "container"
    if not has_container:
        return "the pod has no containers"
    return pod_level_problem(blocks)


def pod_level_problem(blocks: Sequence[Block]) -> str | None:
    whole = pod_level(blocks)
    if whole is None:
        return None
    for resource in COMPUTE_RESOURCES:
        request, limit = whole.requests.get(resource), whole.limits.get(resource)
        if request is not None and (containers_total(blocks, "requests", resource) or 0) > request:
            return f"the containers request more {resource} than the {request} in spec.resources"
        for block in blocks:
            if limit is not None and block.role == "container" and block.limits.get(resource, 0) > limit:
                return f"{block.title}: its {resource} limit is above the {limit} in spec.resources"
    return None


def _resource_problem(block: Block) -> str | None:
    for resource, request in block.requests.items():
        limit = block.limits.get(resource, request)
        if request < 0 or limit < 0:
            return f"{resource} is negative ({min(request, limit)})"
        if request > limit:
            return f"the {resource} request {request} is above its limit {limit}{_unit_hint(request, limit)}"
    return None


def _unit_hint(request: Quantity, limit: Quantity) -> str:
    if request.text.endswith("i") and limit.text[-1] in "kMGTPE":
        return f" ({request} is {request // UNIT:,} bytes, but {limit} is {limit // UNIT:,})"
    return ""


def _env_problem(container: Container) -> str | None:
    for entry in container.env:
        if entry.value_from is not None and (ref := entry.value_from.cpu_limit_ref):
            if entry.value:
                return f"env {entry.name} has both value and valueFrom"
            if ref.divisor not in (None, 0, 1, UNIT):
                return f"env {entry.name} has the divisor {ref.divisor}, but CPU allows only 1 and 1m"
    return None
