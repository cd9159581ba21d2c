"""The one function behind the webhook and every command."""

from collections.abc import Sequence
from datetime import datetime

from qosgate.engine.adding import add_values
from qosgate.engine.decision import Decision
from qosgate.engine.draft import Draft
from qosgate.engine.facts import Facts
from qosgate.engine.findings import Finding, finding
from qosgate.engine.keep import KEEP_CHECKS
from qosgate.engine.pins import PinPlanner
from qosgate.engine.reasons import Reason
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
    pod: Pod, policy: Policy, facts: Facts, now: datetime, *, final: bool = False, from_kubelet: bool = False
) -> Decision:
    """Decide what enforcing the policy does to a new pod.

    `final` says that mutation is over: where the mode is enforce, the pod is then judged as it stands.
    `from_kubelet` is needed to believe a mirror pod's annotation, which anybody can write.
    """
    blocks = blocks_of(pod.spec) if final else with_defaults(blocks_of(pod.spec), facts.limit_ranges.value)
    draft = Draft(pod, blocks, policy, facts, now, final=final)
    is_mirror = from_kubelet and MIRROR_ANNOTATION in pod.metadata.annotations
    if why := why_skipped(blocks, policy, facts, final=final, is_mirror=is_mirror):
        return draft.skip(why)
    for rule, field, propose in PROPOSING:
        for proposal in propose(getattr(draft.rules, field), draft.blocks):
            if None in proposal.values.values():
                remove_limits(draft, proposal, KEEP_CHECKS, PinPlanner(draft).plan)
            elif proposal.values:
                add_values(draft, rule, proposal)
    draft.report(broken_rules(draft.rules, draft.blocks, facts))
    return draft.decide()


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
