"""validate.qosgate.io: sees the final pod, so this is the call that denies, warns and reports."""

from itertools import islice

from msgspec.structs import replace

from qosgate.engine.decision import Decision
from qosgate.engine.facts import Fact
from qosgate.engine.stage import Stage
from qosgate.formats.text import quoted
from qosgate.patching.undo import with_recorded_changes
from qosgate.webhook.answer import Answer, denial, warnings
from qosgate.webhook.evaluation import decide, our_record
from qosgate.webhook.handler import Context, LoggedDecision, Result
from qosgate.webhook.review import Review, ReviewError

# Bounds the work of trying a pod under every labelling of its namespace.
_MOST_CONTAINERS_TRIED = 1000


def validate_pod(review: Review, context: Context) -> Result:
    decision = decide(review, context, Stage.VALIDATION)
    received, enforced = decision.qos_before, decision.mode == "enforce"
    if enforced and not review.is_resize and (record := our_record(review)):
        decision = with_recorded_changes(decision, record)
    is_denied = bool(decision.denials)
    answer = Answer(review.request.uid, allowed=not (enforced and is_denied))
    if context.facts.labels.value is None and _labels_could_matter(review, context, answer.allowed):
        # An error rather than an answer, so that the webhook's failurePolicy decides.
        raise ReviewError(
            f"The policy selects namespaces by label, and qosgate has not seen namespace "
            f"{quoted(context.facts.namespace)}. Try again, and check its log for a failing watch.",
            503,
        )
    if not answer.allowed:
        answer.status = denial(decision)
    elif decision.mode != "audit":
        answer.warnings = warnings(decision.findings, enforced=enforced)
    report = LoggedDecision.of(decision, is_denied=is_denied)
    answer.audit_annotations = {
        "qos-class": received,
        "qos-class-after": decision.qos_after,
        "mode": decision.mode,
        "verdict": report.verdict,
        "policy": context.policy.hash,
        "findings": report.findings_json.decode(),
    }
    # Such a resize may have been patched, which the mutating call has reported.
    return Result(answer, None if review.is_resize and not decision.findings else report)


def _is_allowed(decision: Decision) -> bool:
    return decision.mode != "enforce" or not decision.denials


def _labels_could_matter(review: Review, context: Context, is_allowed: bool) -> bool:
    facts = context.facts
    labellings = context.policy.possible_labels(review.pod, facts.namespace)
    for labels in islice(labellings, _MOST_CONTAINERS_TRIED // (review.pod.spec.container_count + 1) + 1):
        supposed = replace(context, facts=replace(facts, labels=Fact(labels, facts.labels.unknown)))
        if _is_allowed(decide(review, supposed, Stage.VALIDATION)) != is_allowed:
            return True
    return next(labellings, None) is not None
