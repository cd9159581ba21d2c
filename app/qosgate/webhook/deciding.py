"""Puts a pod's review to the engine."""

from qosgate.engine.decision import Decision
from qosgate.engine.evaluate import evaluate
from qosgate.engine.resize import evaluate_resize
from qosgate.webhook.handler import Context
from qosgate.webhook.review import Review


def decide(review: Review, context: Context, *, final: bool) -> Decision:
    request, policy, facts, now = review.request, context.policy, context.facts, context.now
    if review.is_resize:
        return evaluate_resize(review.pod, review.old_pod, policy, facts, now, final=final)
    from_kubelet = request.user_info.username.startswith("system:node:")
    return evaluate(review.pod, policy, facts, now, final=final, from_kubelet=from_kubelet)
