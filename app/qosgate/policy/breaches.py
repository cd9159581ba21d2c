"""How a block's values break a policy's bounds."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from qosgate.pods.blocks import Block
from qosgate.pods.quantity import UNIT
from qosgate.policy.schema import CpuBounds, MemoryBounds


class Breach(NamedTuple):
    key: str
    distance: int | Fraction
    problem: str
    remedy: str


def new_breaches(allowed: CpuBounds | MemoryBounds, resource: str, block: Block, before: Block | None) -> list[Breach]:
    """Those that `before` did not have, or had by less."""
    old = {each.key: each.distance for each in _breaches(allowed, resource, before)} if before else {}
    return [each for each in _breaches(allowed, resource, block) if each.distance > old.get(each.key, 0)]


def _breaches(allowed: CpuBounds | MemoryBounds, resource: str, block: Block) -> Iterator[Breach]:
    request, limit = block.requests.get(resource), block.limits.get(resource)
    if request and (least := allowed.min_request) and request < least:
        yield Breach("minRequest", least - request, f"request {request}", f"request at least {least}")
    if request and (most := allowed.max_request) and request > most:
        yield Breach("maxRequest", request - most, f"request {request}", f"request at most {most}")
    if limit and (most := allowed.max_limit) and limit > most:
        yield Breach("maxLimit", limit - most, f"limit {limit}", f"set a limit of at most {most}")
    if request and limit and (most := allowed.max_ratio) and limit * UNIT > request * most:
        problem, remedy = f"limit {limit} against a request of {request}", f"keep it within {most} times the request"
        yield Breach("maxRatio", Fraction(limit, request), problem, remedy)
