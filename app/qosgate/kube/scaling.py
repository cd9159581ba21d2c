"""The HorizontalPodAutoscaler controller's arithmetic, for pods that are all ready."""

import math
from collections.abc import Sequence

from qosgate.kube.autoscaler import AutoscalerSpec, ResourceMetric, ScalingRules
from qosgate.kube.blocks import Block, Section, pod_level
from qosgate.kube.quantity import UNIT

_DEFAULT_TOLERANCE = 0.1


def counted_total(metric: ResourceMetric, blocks: Sequence[Block], section: Section) -> int | None:
    """One pod's requests or limits as the metric sees them. None if a container lacks one, which stops the metric."""
    whole = pod_level(blocks)
    if whole is not None and not metric.container and metric.name in whole.section(section):
        return whole.section(section)[metric.name]
    counted = [block for block in blocks if block.container and metric.reads(block.name, block.role)]
    values = [block.section(section).get(metric.name) for block in counted]
    return None if not values or None in values else sum(filter(None, values))


def usage_ratio(metric: ResourceMetric, used: int, request: int | None, pods: int) -> float | None:
    """`used` and `request` are all the pods' together. The truncations are the controller's."""
    if metric.target.average_value:
        return used // pods / metric.target.average_value
    if not request or not metric.target.average_utilization:
        return None
    return used * 100 // request / metric.target.average_utilization


def moved_target(percent: int, old_request: int, new_request: int) -> int:
    """The target under which it scales at the same usage as before."""
    return max(round(percent * old_request / new_request), 1)


def scale_up_threshold(spec: AutoscalerSpec) -> float:
    return 1 + _tolerance(spec.behavior.scale_up if spec.behavior else None)


def replicas_called_for(spec: AutoscalerSpec, ratios: Sequence[float | None], pods: int) -> int:
    """The highest that any metric asks for. A metric that has failed (None) forbids scaling down."""
    lowest = 1 - _tolerance(spec.behavior.scale_down if spec.behavior else None)
    proposals = [
        pods if ratio is None or lowest <= ratio <= scale_up_threshold(spec) else math.ceil(ratio * pods)
        for ratio in ratios
    ]
    return min(max(*proposals, spec.min_replicas), spec.max_replicas)


def first_step(spec: AutoscalerSpec, current: int, wanted: int) -> int:
    """How far the controller goes at once."""
    if not spec.min_replicas <= current <= spec.max_replicas:
        return min(max(current, spec.min_replicas), spec.max_replicas)
    if spec.behavior is None:
        return min(wanted, max(2 * current, 4))
    going_up = wanted > current
    rules = (spec.behavior.scale_up if going_up else spec.behavior.scale_down) or ScalingRules()
    if rules.select_policy == "Disabled":
        return current
    allowances = [
        policy.value if policy.type == "Pods" else math.ceil(current * policy.value / 100) for policy in rules.policies
    ]
    allowed = (min if rules.select_policy == "Min" else max)(allowances, default=abs(wanted - current))
    return min(wanted, current + allowed) if going_up else max(wanted, current - allowed)


def _tolerance(rules: ScalingRules | None) -> float:
    return _DEFAULT_TOLERANCE if rules is None or rules.tolerance is None else rules.tolerance / UNIT
