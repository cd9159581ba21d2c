"""What in the cluster stands in the way of changing a pod's resources."""

from collections.abc import Iterator, Mapping

from qosgate.pods.blocks import Block, Section
from qosgate.pods.qos import qos_class
from qosgate.pods.quantity import Quantity
from qosgate.pods.validity import pod_level_problem
from qosgate.pods.workloads import workload_of
from qosgate.policy.breaches import new_breaches
from qosgate.policy.decision import RESOURCE_NAMES, quoted
from qosgate.policy.evaluation import Evaluation, Obstacle
from qosgate.policy.schema import RuleName

# These create a pod and never compare it with their template again. Some operators do, and recreate it for ever.
_TOLERANT_OWNERS = frozenset(
    ["ReplicaSet.apps", "ReplicationController", "StatefulSet.apps", "DaemonSet.apps", "Job.batch"]
)


def against_any_change(evaluation: Evaluation) -> Iterator[Obstacle]:
    if doubt := evaluation.namespace.doubt:
        yield Obstacle(
            "cluster-unknown", f"{doubt}, so a quota or LimitRange cannot be ruled out; recreate the pod later"
        )
    owner = evaluation.pod.metadata.controller
    if owner and (kind := owner.group_kind) not in _TOLERANT_OWNERS and kind not in evaluation.rules.cpu_limit.owners:
        yield Obstacle(
            "owner",
            f"its controller {quoted(owner.name)} may recreate a pod that differs from its spec; "
            f"if it does not, add {quoted(kind)} to rules.cpuLimit.owners",
            "rules.cpuLimit.owners",
        )


def limit_range_refusal(evaluation: Evaluation, proposed: list[Block], resource: str) -> Obstacle | None:
    for limit_range in evaluation.namespace.limit_ranges:
        if key := limit_range.refusing_key(proposed, resource):
            name = quoted(limit_range.metadata.name)
            return Obstacle("limit-range", f"LimitRange {name} would refuse the pod; relax its {key}.{resource}")
    return None


def add_where_harmless(
    evaluation: Evaluation,
    rule: RuleName,
    key: str,
    section: Section,
    resource: str,
    wanted: Mapping[Block, Quantity],
) -> None:
    """Add or raise these values, except where the pod would be refused for it or an autoscaler would move."""
    if not wanted or evaluation.previous is not None:
        return
    noun, setting = f"{RESOURCE_NAMES[resource]} {section[:-1]}", f"rules.{rule}.{key}"
    scalers = _scalers(evaluation, resource)
    own = {
        block: list(_against_value(evaluation, block, section, resource, wanted[block], scalers))
        for block in wanted
        if not evaluation.waived(rule, block, f"setting the {noun}")
    }
    shared = list(against_any_change(evaluation))
    if free := {block: wanted[block] for block, obstacles in own.items() if not obstacles}:
        shared += _against_values(evaluation, free, section, resource)
    if not shared and evaluation.hold:
        shared = [evaluation.hold]
    for block, obstacles in own.items():
        old, new = block.section(section).get(resource), wanted[block]
        if obstacles or shared:
            evaluation.keep(rule, block, f"the {noun} is not set to {new}", obstacles or shared)
            continue
        evaluation.change(block, section, resource, new)
        text = f"{noun} {old} is raised to {new}" if old else f"{noun} {new} is added"
        evaluation.report(rule, "changed", "raised" if old else "added", block, f"{text} ({setting})", setting)


def _against_value(
    evaluation: Evaluation,
    block: Block,
    section: Section,
    resource: str,
    value: Quantity,
    scalers: Mapping[str | None, str],
) -> Iterator[Obstacle]:
    allowed = getattr(evaluation.rules.bounds, resource)
    if allowed.model_fields_set and not evaluation.terms.exemption("bounds", block):
        for breach in new_breaches(allowed, resource, block.with_value(section, resource, value), block):
            setting = f"rules.bounds.{resource}.{breach.key}"
            yield Obstacle("own-rules", f"it would break {setting}; size the workload to fit", setting)
    if section != "requests":
        return
    if block.requests.get(resource) == 0:
        yield Obstacle("zero-request", "it is stated as 0, which is never overwritten; drop it or raise it")
    if evaluation.pod_level is not None and resource not in block.requests:
        yield Obstacle("pod-level", "the pod is sized by spec.resources; set the request there")
    name = scalers.get(block.name) or (scalers.get("") if block.role != "init container" else None)
    if name is not None:
        yield Obstacle(
            "hpa",
            f"HorizontalPodAutoscaler {quoted(name)} divides use by this request and would move; set the request "
            "in the workload, together with the autoscaler's target",
        )


def _scalers(evaluation: Evaluation, resource: str) -> dict[str | None, str]:
    """The autoscalers that divide by this resource's request, by the container that they name or else by ""."""
    workload = workload_of(evaluation.pod.metadata)
    return {
        metric.container: autoscaler.metadata.name
        for autoscaler in evaluation.namespace.autoscalers
        if autoscaler.scales(*workload)
        for metric in autoscaler.resource_metrics()
        if metric.name == resource and metric.target.average_utilization
    }


def _against_values(
    evaluation: Evaluation, values: Mapping[Block, Quantity], section: Section, resource: str
) -> Iterator[Obstacle]:
    spec = evaluation.pod.spec
    proposed = [
        block.with_value(section, resource, values[block]) if block in values else block for block in evaluation.blocks
    ]
    if problem := pod_level_problem(proposed):
        yield Obstacle("pod-level", f"{problem} then; raise that first")
    if refusal := limit_range_refusal(evaluation, proposed, resource):
        yield refusal
    # A quota refuses a container that lacks a value it counts, so supplying one can only help. Pod-level
    # resources are excused from that check.
    costs_more = evaluation.pod_level is not None or any(resource in block.section(section) for block in values)
    before, after = qos_class(evaluation.blocks), qos_class(proposed)
    classes = evaluation.rules.qos.allowed
    if before in classes and after not in classes and not evaluation.terms.exemption("qos", None):
        yield Obstacle("own-rules", f"the pod would be {after}, which rules.qos.allowed lacks", "rules.qos.allowed")
    for quota in evaluation.namespace.quotas:
        if not quota.covers(spec, after):
            continue
        name = quoted(quota.metadata.name)
        if not quota.covers(spec, before):
            yield Obstacle(
                "quota", f"the pod would come under ResourceQuota {name} as {after}; size the workload to fit it"
            )
            return
        if costs_more and quota.counts(section, resource):
            yield Obstacle(
                "quota",
                f"ResourceQuota {name} counts {section}.{resource} and could run out; set the value in the workload",
            )
            return
