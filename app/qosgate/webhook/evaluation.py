"""Puts a pod's review to the engine."""

from qosgate.engine.decision import Decision
from qosgate.engine.evaluate import evaluate
from qosgate.engine.resize import evaluate_resize
from qosgate.patching.record import Record, read_record
from qosgate.webhook.handler import Context
from qosgate.webhook.review import Review


def decide(review: Review, context: Context, *, final: bool) -> Decision:
    request, policy, facts, now = review.request, context.policy, context.facts, context.now
    if review.is_resize:
        return evaluate_resize(review.pod, review.old_pod, policy, facts, now, final=final)
    from_kubelet = request.user_info.username.startswith("system:node:")
    record = None if final else our_record(review)
    removed = record.cpu_limits() if record else None
    return evaluate(review.pod, policy, facts, now, final=final, from_kubelet=from_kubelet, removed=removed)


def our_record(review: Review) -> Record | None:
    """What an earlier call did to this pod. A record that the pod's author wrote is about some other pod."""
    record = read_record(review.pod)
    return None if record is None or review.claims_on_record() else record
