"""reapply.qosgate.io: keeps an update of a patched pod from undoing the patch, in any mode."""

from qosgate.patching.reapply import reapply_patch
from qosgate.webhook.answer import patched
from qosgate.webhook.handler import Context, Result, allow
from qosgate.webhook.review import Review, WholeSpec


def reapply_pod(review: Review, context: Context) -> Result:
    whole = review.read_as(WholeSpec)
    if whole.object is None or whole.old_object is None:
        return allow(review, context)
    patch = reapply_patch(review.pod, review.old_pod, whole.object.spec, whole.old_object.spec)
    return Result(patched(review.request.uid, patch))
