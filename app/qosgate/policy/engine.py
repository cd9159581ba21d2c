"""The one function behind the webhook and every command. It is pure, so a preview is the real thing."""

from datetime import UTC, datetime
from typing import get_args

from msgspec.structs import replace

from qosgate.pods.blocks import Block, Section, blocks_of
from qosgate.pods.limitrange import fill_defaults, supplier_of_limit
from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import CPU, Pod
from qosgate.pods.qos import qos_class
from qosgate.pods.validity import why_invalid
from qosgate.policy.decision import Decision, Finding, quoted
from qosgate.policy.evaluation import Evaluation, Obstacle
from qosgate.policy.matching import Policy, Terms
from qosgate.policy.rules import RULES

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

_TOO_LATE = Obstacle(
    "not-patched", "the mutating call did not reach qosgate, or a later webhook undid its patch; recreate the pod"
)
_EXCLUDED = Finding(
    "policy", "exempt", "excluded-namespace", None, "the namespace is in excludedNamespaces", "excludedNamespaces"
)
_MIRROR = Finding("policy", "exempt", "mirror-pod", None, "a mirror pod only reflects a file on its node")


def evaluate(
    pod: Pod,
    policy: Policy,
    namespace: NamespaceFacts,
    now: datetime,
    *,
    resized_from: Pod | None = None,
    final: bool = False,
    from_kubelet: bool = False,
) -> Decision:
    """Decide what enforcing the policy does to a pod.

    `final` says that mutation is over: where the mode is enforce, the pod is then judged as it stands.
    `from_kubelet` is needed to believe a mirror pod's annotation, which anybody can write.
    """
    terms = policy.terms(pod, namespace, now.astimezone(UTC).date())
    blocks = blocks_of(pod.spec)
    if namespace.limit_ranges and resized_from is None and not final:
        fill_defaults(blocks, namespace.limit_ranges)
    if namespace.name in policy.excluded_namespaces:
        return _untouched(terms, blocks, _EXCLUDED)
    if from_kubelet and MIRROR_ANNOTATION in pod.metadata.annotations:
        return _untouched(terms, blocks, _MIRROR)
    previous = None if resized_from is None else {block.name: block for block in blocks_of(resized_from.spec)}
    # Validation has passed by the final call, however a value was rounded on its way here.
    if not final and (problem := why_invalid(_as_asked(blocks, namespace, previous))):
        finding = Finding("pod", "denied", "invalid", None, f"the API server refuses this pod: {problem}")
        return replace(_untouched(terms, blocks, finding), invalid=True)

    qos_before = qos_class(blocks)
    evaluation = Evaluation(pod, blocks, terms, namespace, previous)
    if terms.conflict is not None:
        names = ", ".join(quoted(override.name) for override in terms.overrides)
        text = f"the overrides {names} conflict for this pod, so it is not changed: {terms.conflict}"
        evaluation.findings.append(Finding("policy", "warned", "conflict", None, text, "overrides"))
        evaluation.hold = Obstacle("conflict", "the overrides that match the pod conflict; mend them", "overrides")
    elif final and terms.mode == "enforce":
        evaluation.hold = _TOO_LATE
    if previous is None:
        _run(evaluation)
    else:
        _run_on_resize(evaluation, previous)
    qos_after = qos_class(blocks) if evaluation.changes else qos_before
    return Decision(terms, qos_before, qos_after, blocks, evaluation.changes, evaluation.findings)


def _run(evaluation: Evaluation) -> None:
    for rule in RULES:
        rule(evaluation)


def _run_on_resize(evaluation: Evaluation, previous: dict[str | None, Block]) -> None:
    """Report only what is new. A message holds the values it is about, so an equal one is about old values."""
    for block in evaluation.blocks:
        for section in get_args(Section) if block.name in previous else ():
            values = block.section(section)
            respelled = {
                key: old for key, old in previous[block.name].section(section).items() if values.get(key) == old
            }
            values.update(respelled)
    before = Evaluation(evaluation.pod, list(previous.values()), evaluation.terms, evaluation.namespace, previous)
    _run(before)
    _run(evaluation)
    known = set(before.findings)
    evaluation.findings = [finding for finding in evaluation.findings if finding not in known]


def _as_asked(blocks: list[Block], namespace: NamespaceFacts, previous: dict[str | None, Block] | None) -> list[Block]:
    """In a resize, without a CPU limit that a LimitRange has just filled in, perhaps below the request."""
    if previous is None:
        return blocks
    return [
        block.with_value("limits", CPU, None) if supplier_of_limit(block, CPU, namespace.limit_ranges) else block
        for block in blocks
    ]


def _untouched(terms: Terms, blocks: list[Block], finding: Finding) -> Decision:
    qos = qos_class(blocks)
    return Decision(terms, qos, qos, blocks, (), (finding,))
