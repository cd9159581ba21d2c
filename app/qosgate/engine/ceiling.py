"""How far a CPU limit can be raised: to the lowest of all that bounds it, and never below its author's."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from qosgate.engine.facts import Facts
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, pod_level, pod_total, with_values
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import UNIT, Quantity
from qosgate.policy.schema import Rules

_STEPS = 1 << 20


class Bound(NamedTuple):
    most: int
    name: str
    """Such as 'max.cpu of LimitRange "team"'. Empty where nothing cuts the wanted limit down."""


class Span(NamedTuple):
    authors: Quantity
    wanted: int


def ceilings(
    blocks: Sequence[Block], spans: Mapping[str | None, Span], rules: Rules, facts: Facts, smallest_node: int | None
) -> dict[str | None, Bound]:
    """For the blocks that `spans` names. `smallest_node` is its allocatable CPU."""
    found: dict[str | None, Bound] = {}
    whole = pod_level(blocks)
    for block in reversed(blocks):  # The pod's own limit first, since it bounds the containers'.
        if (span := spans.get(block.name)) is None:
            continue
        bounds = [Bound(span.wanted, ""), *_own_bounds(block, rules, facts, smallest_node)]
        if block is whole:
            bounds += _limit_range_bounds("Pod", block.requests.get(CPU), facts)
        elif whole and (pod_limit := found[None].most if None in found else whole.limits.get(CPU)):
            bounds.append(Bound(pod_limit, "the CPU limit in spec.resources"))
        lowest = min(bounds, key=lambda each: each.most)
        found[block.name] = Bound(max(lowest.most, span.authors), lowest.name)
    if not (whole and CPU in whole.limits):
        for total in _limit_range_bounds("Pod", pod_total(blocks, "requests", CPU), facts):
            _share_out(total, blocks, spans, found)
    return found


def _own_bounds(block: Block, rules: Rules, facts: Facts, smallest_node: int | None) -> Iterator[Bound]:
    request, bounds, percent = block.requests.get(CPU, 0), rules.bounds.cpu, rules.cpu_limit.ceiling.node_percent
    if block.container:
        yield from _limit_range_bounds("Container", request, facts)
    if bounds.max_limit:
        yield Bound(bounds.max_limit, "rules.bounds.cpu.maxLimit")
    if bounds.max_ratio:
        yield Bound(request * bounds.max_ratio // UNIT, "rules.bounds.cpu.maxRatio")
    if smallest_node:
        yield Bound(smallest_node * percent // 100, f"{percent}% of its smallest node")


def _limit_range_bounds(kind: str, request: int | None, facts: Facts) -> Iterator[Bound]:
    for limit_range in facts.limit_ranges.value:
        for item in limit_range.items(kind):
            for key, most in item.highest_limits(CPU, request or 0):
                yield Bound(most, f"{key}.cpu of LimitRange {quoted(limit_range.metadata.name)}")


def _share_out(
    total: Bound, blocks: Sequence[Block], spans: Mapping[str | None, Span], found: dict[str | None, Bound]
) -> None:
    """Each gets the same part of its gain. Plain init containers come second, since they run alone and briefly."""
    blocks = with_values(blocks, "limits", CPU, {name: span.authors for name, span in spans.items()})
    for roles in (("container", "sidecar"), ("init container",)):
        names = [block.name for block in blocks if block.name in spans and block.role in roles]
        limits = _most_that_fit(
            total.most, blocks, {name: Span(spans[name].authors, found[name].most) for name in names}
        )
        found.update({name: Bound(limit, total.name) for name, limit in limits.items() if limit < found[name].most})
        blocks = with_values(blocks, "limits", CPU, limits)


def _most_that_fit(most: int, blocks: Sequence[Block], spans: Mapping[str | None, Span]) -> dict[str | None, Quantity]:
    def limits_at(step: int) -> dict[str | None, Quantity]:
        return {name: Quantity(low + (high - low) * step // _STEPS) for name, (low, high) in spans.items()}

    def total_at(step: int) -> int:
        return pod_total(with_values(blocks, "limits", CPU, limits_at(step)), "limits", CPU) or 0

    if total_at(_STEPS) <= most:
        return limits_at(_STEPS)
    return limits_at(max(bisect(range(_STEPS), most, key=total_at) - 1, 0))
