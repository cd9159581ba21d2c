"""Adds or raises the values that a rule proposes, except where that could do harm."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from qosgate.engine.draft import Draft
from qosgate.engine.keep_checks import reasons_to_keep
from qosgate.engine.reasons import Explanation, Reason
from qosgate.engine.rules.results import Proposal
from qosgate.engine.violations import made_worse
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, pod_level, value_name, with_values
from qosgate.kube.pod import COMPUTE_RESOURCES
from qosgate.kube.qos import classes_by_version
from qosgate.kube.validity import pod_level_problem
from qosgate.kube.workloads import workload_of
from qosgate.policy.schema import RuleName

_Reasons = Iterator[tuple[Block | None, Explanation]]
"""Each with the block that it concerns, or None for all."""


def add_values(draft: Draft, rule: RuleName, proposal: Proposal) -> None:
    def stays(block: Block) -> str:
        return f"is not given a {value_name(proposal.section, proposal.resource)} of {proposal.values[block.name]}"

    wanted = [
        block for block in draft.blocks if block.name in proposal.values and not draft.excuse(rule, block, stays(block))
    ]
    own_reasons = defaultdict(list)
    for block, explanation in (*_own_rules(draft, proposal), *_against_requests(draft, proposal, wanted)):
        if block is not None:
            own_reasons[block.name].append(explanation)
    # What concerns the whole pod is judged on the values that are left.
    harmless = {block.name: proposal.values[block.name] for block in wanted if block.name not in own_reasons}
    shared_reasons = reasons_to_keep(draft, "addition")
    if harmless:
        shared_reasons += _against_pod(draft, replace(proposal, values=harmless))
    if not shared_reasons and draft.unchangeable:
        shared_reasons = [draft.unchangeable]
    for block in wanted:
        draft.keep(
            rule,
            block,
            stays(block),
            own_reasons.get(block.name) or shared_reasons,
            (proposal.section, proposal.resource),
        )
    if not shared_reasons:
        draft.accept(rule, proposal, harmless)


def _proposed(draft: Draft, proposal: Proposal) -> Sequence[Block]:
    return with_values(draft.blocks, proposal.section, proposal.resource, proposal.values)


def _own_rules(draft: Draft, proposal: Proposal) -> _Reasons:
    """A pod must never be denied for a change of ours."""
    for broken in made_worse(draft.rules, draft.blocks, _proposed(draft, proposal), draft.facts):
        if not draft.policy.exemption(broken.rule, broken.violation.block):
            yield broken.violation.block, Reason.OWN_RULES.explain(key=broken.setting)


def _against_requests(draft: Draft, proposal: Proposal, blocks: list[Block]) -> _Reasons:
    if proposal.section != "requests":
        return
    resource, workload = proposal.resource, workload_of(draft.pod.metadata)
    # By the container that the metric names, or by "" for the whole pod.
    autoscalers: dict[str | None, str] = {
        metric.container: autoscaler.metadata.name
        for autoscaler in draft.facts.autoscalers.value
        if autoscaler.scales(*workload)
        for metric in autoscaler.resource_metrics()
        if metric.name == resource and metric.target.average_utilization
    }
    is_sized_as_a_whole = resource in COMPUTE_RESOURCES and pod_level(draft.blocks) is not None
    for block in blocks:
        if cause := draft.facts.autoscalers.unknown:
            yield block, Reason.CLUSTER_UNKNOWN.explain(cause=cause)
        if block.requests.get(resource) == 0:
            yield block, Reason.STATED_ZERO.explain()
        if is_sized_as_a_whole and resource not in block.requests:
            yield block, Reason.POD_LEVEL_SIZE.explain()
        if name := autoscalers.get(block.name) or (block.role != "init container" and autoscalers.get("")):
            yield block, Reason.HPA.explain(name=quoted(name))


def _against_pod(draft: Draft, proposal: Proposal) -> Iterator[Explanation]:
    proposed = _proposed(draft, proposal)
    if problem := pod_level_problem(proposed):
        yield Reason.POD_LEVEL_BOUND.explain(problem=problem)
    for limit_range in draft.facts.limit_ranges.value:
        if key := limit_range.refusing_key(proposed, proposal.resource, proposal.values):
            name = quoted(limit_range.metadata.name)
            yield Reason.LIMIT_RANGE_BOUND.explain(name=name, key=f"{key}.{proposal.resource}")
            break
    yield from (explanation for _, explanation in _own_rules(draft, proposal))
    if explanation := _against_quotas(draft, proposal, proposed):
        yield explanation


def _against_quotas(draft: Draft, proposal: Proposal, proposed: Sequence[Block]) -> Explanation | None:
    section, resource, values = proposal.section, proposal.resource, proposal.values
    # A quota rejects a container that lacks the CPU or memory value that it counts, so supplying one can only help.
    # A pod with spec.resources is excused from that check.
    costs_more = (
        resource not in COMPUTE_RESOURCES
        or pod_level(proposed) is not None
        or any(block.name in values and resource in block.section(section) for block in draft.blocks)
    )
    spec, readings = draft.pod.spec, zip(classes_by_version(draft.blocks), classes_by_version(proposed), strict=True)
    for (before, after), quota in product(dict.fromkeys(readings), draft.facts.quotas.value):
        if not quota.covers(spec, after):
            continue
        if not quota.covers(spec, before):
            return Reason.QUOTA_SCOPE.explain(name=quoted(quota.metadata.name), qos=after)
        if costs_more and quota.counts(section, resource):
            return Reason.QUOTA_COST.explain(name=quoted(quota.metadata.name), key=f"{section}.{resource}")
    return None
