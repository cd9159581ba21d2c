"""workloads.qosgate.io: a warning about a controller's pod reaches nobody, so the workload's author gets it."""

import msgspec
from msgspec.structs import replace

from qosgate.engine.evaluate import evaluate
from qosgate.kube.workloads import pod_of
from qosgate.webhook.answer import Answer, warnings
from qosgate.webhook.handler import Context, Result, allow
from qosgate.webhook.review import Review, WholeSpec

_SIDECARS = "If another webhook injects a sidecar that is not Guaranteed, neither is the pod, and the limit goes."
_ALREADY_WARNED = ("Deployment.apps", "CronJob.batch")


def warn_about_workload(review: Review, context: Context) -> Result:
    metadata = review.pod.metadata
    if metadata.controller is not None and metadata.controller.group_kind in _ALREADY_WARNED:
        return allow(review, context)
    spec = (review.read_as(WholeSpec).object or WholeSpec()).spec
    try:
        pod = pod_of(review.request.kind.kind, {"metadata": {"name": metadata.name}, "spec": spec})
    except msgspec.ValidationError:
        return allow(review, context)
    decision = evaluate(pod, context.policy, context.facts, context.now)
    if decision.mode == "audit":
        return allow(review, context)
    findings = [
        replace(each, message=f"{each.message} {_SIDECARS}") if each.reason.code == "guaranteed" else each
        for each in decision.findings
    ]
    lines = warnings(findings, enforced=decision.mode == "enforce", subject=", for its pods")
    return Result(Answer(review.request.uid, allowed=True, warnings=lines))
