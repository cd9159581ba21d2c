"""Mistakes that the API server refuses, and that a patch could hide by accident.

Mutation comes before validation: removing the limit from "request 2, limit 1" would get that pod admitted.
Only certain refusals belong here, because a pod that is called invalid is not judged any further.
"""

from collections.abc import Sequence

from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, containers_total, pod_level, value_name
from qosgate.kube.pod import COMPUTE_RESOURCES, Container
from qosgate.kube.quantity import UNIT, Quantity


def why_invalid(blocks: Sequence[Block]) -> str | None:
    names = set()
    has_container = False
    for block in blocks:
        if problem := _resource_problem(block) or (block.container and _env_problem(block.container)):
            return f"{block.title} {problem}"
        if block.name in names:
            return f"{block.title} has the same name as another container"
        names.add(block.name)
        has_container |= block.role == "container"
    if not has_container:
        return "it has no containers"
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
                return f"{block.title} has a {value_name('limits', resource)} above the {limit} in spec.resources"
    return None


def _resource_problem(block: Block) -> str | None:
    for resource, request in block.requests.items():
        limit = block.limits.get(resource, request)
        if request < 0 or limit < 0:
            return f"has a negative {resource} value, {min(request, limit)}"
        if request > limit:
            name = value_name("requests", resource)
            return f"has a {name} of {request}, above its limit of {limit}{_unit_hint(request, limit)}"
    return None


def _unit_hint(request: Quantity, limit: Quantity) -> str:
    if request.text.endswith("i") and limit.text[-1] in "kMGTPE":
        return f" ({request} is {request // UNIT:,} bytes, but {limit} is {limit // UNIT:,})"
    return ""


def _env_problem(container: Container) -> str | None:
    for entry in container.env:
        if entry.value_from and entry.value_from.resource_field_ref and (ref := entry.value_from.cpu_limit_ref):
            if entry.value:
                return f"gives the variable {quoted(entry.name)} both a value and a valueFrom"
            if ref.divisor not in (None, 0, 1, UNIT):
                return f"gives the variable {quoted(entry.name)} the divisor {ref.divisor}, but CPU takes only 1 or 1m"
    return None
