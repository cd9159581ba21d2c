"""The one function behind the webhook and every command."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from qosgate.engine import keep_checks as keep
from qosgate.engine.additions import add_values
from qosgate.engine.decision import Decision
from qosgate.engine.draft import Draft
from qosgate.engine.facts import Facts
from qosgate.engine.findings import Finding, finding
from qosgate.engine.limits import remove_limits
from qosgate.engine.pins import PinPlanner, mend_mounts, misspelt_runtimes
from qosgate.engine.reasons import Reason
from qosgate.engine.reinvocation import Limits, limits_behind_mounts, relative_to, with_authors_limits
from qosgate.engine.rules import PROPOSING
from qosgate.engine.violations import broken_rules
from qosgate.kube.blocks import Block, blocks_of
from qosgate.kube.limitrange import default_limits, with_defaults
from qosgate.kube.pod import CPU, Pod
from qosgate.kube.validity import why_invalid
from qosgate.policy.matching import Policy

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


def evaluate(
    pod: Pod,
    policy: Policy,
    facts: Facts,
    now: datetime,
    *,
    final: bool = False,
    from_kubelet: bool = False,
    removed: Limits | None = None,
    for_file: bool = False,
) -> Decision:
    """Decide what enforcing the policy does to a new pod.

    `final` says that mutation is over: where the mode is enforce, the pod is then judged as it stands.
    `from_kubelet` is needed to believe a mirror pod's annotation, which anybody can write.
    `removed` are the limits that an earlier call has removed, and say that LimitRanges have had their last turn.
    `for_file` says that the changes are to be written into a manifest, where no webhook may follow them up.
    """
    if pod.spec.resources is not None and not facts.keeps_pod_resources.value:
        pod = replace(pod, spec=replace(pod.spec, resources=None))
    limit_ranges, received = facts.limit_ranges.value, blocks_of(pod.spec)
    defaults = default_limits(CPU, limit_ranges) if limit_ranges and not final else ()
    is_mirror = from_kubelet and MIRROR_ANNOTATION in pod.metadata.annotations

    def judge(blocks: Sequence[Block], checks: Iterable[keep.KeepCheck]) -> Decision:
        draft = Draft(pod, blocks, policy, facts, now, final=final, for_file=for_file)
        why = why_skipped(blocks, policy, facts, final=final, is_mirror=is_mirror)
        return draft.skip(why) if why else _apply_rules(draft, checks, is_patched=bool(removed))

    if removed:
        return relative_to(received, judge(*with_authors_limits(received, removed, defaults)))
    # A default that may be gone is not supposed: the pod would be patched for a limit that it never gets.
    if not final and removed is None and not facts.limit_ranges.unknown:
        received = with_defaults(received, limit_ranges)
        if defaults and (earlier := limits_behind_mounts(received, defaults)):
            decision = judge(*with_authors_limits(received, earlier, defaults))
            if not any(CPU in block.limits for block in decision.after if block.name in earlier):
                return decision
    return judge(received, keep.KEEP_CHECKS)


def _apply_rules(draft: Draft, checks: Iterable[keep.KeepCheck], *, is_patched: bool) -> Decision:
    for rule, field, propose in PROPOSING:
        for proposal in propose(getattr(draft.rules, field), draft.blocks):
            if None in proposal.values.values():
                remove_limits(draft, proposal, checks, PinPlanner(draft).plan)
            elif proposal.values:
                add_values(draft, rule, proposal)
    if draft.rules.cpu_limit.action == "remove":
        draft.remarks += misspelt_runtimes(draft)
        if draft.has_our_volume and (is_patched or not _is_left_as_it_came(draft)):
            mend_mounts(draft)
    return draft.decide(lambda: broken_rules(draft.rules, draft.blocks, draft.facts))


def _is_left_as_it_came(draft: Draft) -> bool:
    return bool(draft.unchangeable or keep.owner(draft) or keep.refused(draft))


def why_skipped(
    blocks: Sequence[Block], policy: Policy, facts: Facts, *, final: bool, is_mirror: bool = False
) -> Finding | None:
    if facts.namespace in policy.excluded_namespaces:
        return finding("policy", "exempt", None, Reason.EXCLUDED_NAMESPACE.explain())
    if is_mirror:
        return finding("policy", "exempt", None, Reason.MIRROR_POD.explain())
    # Validation has passed by the final call, however a value was rounded on its way here.
    if not final and (problem := why_invalid(blocks)):
        return finding("pod", "denied", None, Reason.INVALID.explain(problem=problem))
    return None
