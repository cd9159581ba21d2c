"""mutate.qosgate.io: patches a pod that is created or resized. It never denies."""

from msgspec.structs import replace

from qosgate.engine.changes import ResourceChange, describe
from qosgate.engine.decision import Decision
from qosgate.engine.reasons import Reason
from qosgate.patching.edits import pod_edits
from qosgate.patching.patch import creation_patch, json_patch
from qosgate.patching.record import RECORD_ANNOTATION
from qosgate.webhook.answer import patched, warnings
from qosgate.webhook.deciding import decide
from qosgate.webhook.handler import Context, Report, Result, allow
from qosgate.webhook.review import Review

# Past this the patch would outlast the timeout and hold up the validating call, for a pod too large to store.
_MOST_CONTAINERS = 10_000


def mutate_pod(review: Review, context: Context) -> Result:
    if review.pod.spec.container_count > _MOST_CONTAINERS:
        return allow(review, context)
    decision = decide(review, context, final=False)
    if decision.mode != "enforce" or not decision.changes:
        return allow(review, context)
    if review.is_resize:
        return _patch_without_a_record(review, decision)
    patch = creation_patch(review.pod, decision, review.claims_on_annotation(RECORD_ANNOTATION))
    return Result(patched(review.request.uid, patch))


def _patch_without_a_record(review: Review, decision: Decision) -> Result:
    """The API server drops a change of annotations here, so the validating call cannot tell of this patch."""
    answer = patched(review.request.uid, json_patch(pod_edits(review.pod, decision.changes)))
    outgrown = [each for each in decision.remarks if each.reason is Reason.OUTGROWN]
    answer.warnings = warnings([*describe(decision.changes), *outgrown], enforced=True)
    # A LimitRange's default comes back for each reinvocation, and would be counted each time.
    asked_for = tuple(each for each in decision.changes if isinstance(each, ResourceChange) and not each.limit_range)
    if decision.denials or not asked_for:
        return Result(answer)
    return Result(answer, Report.of(replace(decision, changes=asked_for, remarks=())))
