"""policy.qosgate.io: rejects an invalid policy as it is written, so that `kubectl edit` shows the mistake."""

import hashlib

from qosgate.kube.configmap import ConfigMap
from qosgate.policy.loading import CONFIGMAP_KEY, PolicyError, policy_in_configmap
from qosgate.webhook.answer import Answer, Denial
from qosgate.webhook.handler import Context, Result, allow
from qosgate.webhook.review import Review

_RENDERED_ANNOTATION = "qosgate.io/rendered-sha256"
_HELM_OWNS_IT = (
    "qosgate: This edit is in force, but Helm owns the ConfigMap, so a rollback or a GitOps sync would undo it. "
    "Copy it into the chart's values, or use existingConfigMap."
)


def check_policy_edit(review: Review, context: Context) -> Result:
    if (review.request.namespace, review.request.name) != context.policy_configmap:
        return allow(review, context)
    request = review.read_as(ConfigMap)
    new, old = request.object, request.old_object
    if new is None or (old is not None and old.data == new.data):
        return allow(review, context)
    try:
        policy_in_configmap(new.data)
    except PolicyError as error:
        lines = [f"{CONFIGMAP_KEY} is not a valid policy:", *map(str, error.mistakes)]
        return Result(Answer(request.uid, allowed=False, status=Denial("\n  - ".join(lines))))
    rendered = new.metadata.annotations.get(_RENDERED_ANNOTATION)
    if rendered and rendered != hashlib.sha256(new.data[CONFIGMAP_KEY].encode()).hexdigest():
        return Result(Answer(request.uid, allowed=True, warnings=[_HELM_OWNS_IT]))
    return allow(review, context)
