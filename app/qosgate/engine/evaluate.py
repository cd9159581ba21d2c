"""The one function behind the webhook and every command."""

from collections.abc import Sequence
from datetime import datetime

from qosgate.engine import keep
from qosgate.engine.adding import add_values
from qosgate.engine.decision import Decision
from qosgate.engine.draft import Draft
from qosgate.engine.facts import Facts
from qosgate.engine.findings import Finding, finding
from qosgate.engine.pins import PinPlanner, mend_mounts, misspelt_runtimes
from qosgate.engine.reasons import Reason
from qosgate.engine.reinvocation import Limits, checks_on_reinvocation, relative_to, with_authors_limits
from qosgate.engine.removing import remove_limits
from qosgate.engine.rules import PROPOSING
from qosgate.engine.violations import broken_rules
from qosgate.kube.blocks import Block, blocks_of
from qosgate.kube.limitrange import with_defaults
from qosgate.kube.pod import Pod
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
    `removed` are the limits that an earlier call in this same admission has removed.
    `for_file` says that the changes are to be written into a manifest, where no webhook may follow them up.
    """
    received = blocks_of(pod.spec) if final else with_defaults(blocks_of(pod.spec), facts.limit_ranges.value)
    blocks = with_authors_limits(received, removed) if removed else received
    draft = Draft(pod, blocks, policy, facts, now, final=final, for_file=for_file)
    is_mirror = from_kubelet and MIRROR_ANNOTATION in pod.metadata.annotations
    if why := why_skipped(blocks, policy, facts, final=final, is_mirror=is_mirror):
        return draft.skip(why)
    for rule, field, propose in PROPOSING:
        for proposal in propose(getattr(draft.rules, field), draft.blocks):
            if None in proposal.values.values():
                checks = checks_on_reinvocation(blocks, removed) if removed else keep.KEEP_CHECKS
                remove_limits(draft, proposal, checks, PinPlanner(draft).plan)
            elif proposal.values:
                add_values(draft, rule, proposal)
    if draft.rules.cpu_limit.action == "remove":
        draft.remarks += misspelt_runtimes(draft)
        if not (draft.unchangeable or keep.owner(draft)):
            mend_mounts(draft)
    draft.report(broken_rules(draft.rules, draft.blocks, facts))
    return relative_to(received, draft.decide()) if removed else draft.decide()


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
