"""Requests and limits, where they are set, stay within a range."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from qosgate.engine.facts import Facts
from qosgate.engine.reasons import Explanation, Reason
from qosgate.engine.rules.results import Violation
from qosgate.kube.blocks import Block, Section, value_name
from qosgate.kube.quantity import UNIT
from qosgate.policy.schema import CpuBounds, MemoryBounds, Rules


def check(rules: Rules, blocks: Sequence[Block], facts: Facts) -> Iterator[Violation]:
    for resource, bounds in rules.bounds.by_resource():
        if not bounds.model_fields_set:
            continue
        for block in blocks:
            for key, distance, explanation in _broken(bounds, resource, block):
                section: Section = "requests" if key in ("minRequest", "maxRequest") else "limits"
                yield Violation(
                    f"{resource}.{key}", rules.bounds.action, block, explanation, (section, resource), distance
                )


def _broken(
    bounds: CpuBounds | MemoryBounds, resource: str, block: Block
) -> Iterator[tuple[str, int | Fraction, Explanation]]:
    request, limit = block.requests.get(resource), block.limits.get(resource)
    request_name, limit_name = value_name("requests", resource), value_name("limits", resource)
    if request and (bound := bounds.min_request) and request < bound:
        yield "minRequest", bound - request, Reason.TOO_SMALL.explain(value=request_name, amount=request, bound=bound)
    if request and (bound := bounds.max_request) and request > bound:
        yield "maxRequest", request - bound, Reason.TOO_LARGE.explain(value=request_name, amount=request, bound=bound)
    if limit and (bound := bounds.max_limit) and limit > bound:
        yield "maxLimit", limit - bound, Reason.TOO_LARGE.explain(value=limit_name, amount=limit, bound=bound)
    if request and limit and (bound := bounds.max_ratio) and limit * UNIT > request * bound:
        explanation = Reason.RATIO.explain(value=limit_name, amount=limit, request=request, bound=bound)
        yield "maxRatio", Fraction(limit, request), explanation
