"""What the two calls do with a review. The mutating call patches; the validating call denies, logs and counts."""

from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog
from msgspec.structs import replace

from qosgate.pods.blocks import blocks_of
from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import Pod
from qosgate.pods.qos import qos_class
from qosgate.pods.workloads import is_workload, pod_of, workload_of
from qosgate.policy.decision import Decision
from qosgate.policy.edits import spec_edits
from qosgate.policy.engine import evaluate
from qosgate.policy.matching import Policy
from qosgate.policy.patch import creation_patch, spec_patch
from qosgate.policy.reapply import reapply_patch
from qosgate.policy.record import RECORD_ANNOTATION, as_submitted, read_record, recorded_findings
from qosgate.webhook.answer import MOST_FINDINGS, Answer, denial, patched, warnings
from qosgate.webhook.metrics import Metrics
from qosgate.webhook.policy_source import PolicySource
from qosgate.webhook.review import Request, Review

_CREATE = ("Pod", "", "CREATE")
_RESIZE = ("Pod", "resize", "UPDATE")
_UPDATE = ("Pod", "", "UPDATE")
# Past this the patch would outlast the timeout and hold up the validating call, for a pod too large to store.
_MOST_PATCHED_CONTAINERS = 10_000
_MANAGED_BY_WORKLOADS = ("Deployment.apps", "CronJob.batch")

log = structlog.get_logger()


class _WholeSpec(msgspec.Struct):
    spec: dict[str, Any] = {}


class Admission:
    def __init__(self, policies: PolicySource, metrics: Metrics) -> None:
        self._policies = policies
        self._metrics = metrics

    def mutate(self, review: Review, namespace: NamespaceFacts) -> Answer:
        request, call = review.request, _call(review.request)
        if request.object is not None and call in (_CREATE, _RESIZE):
            if request.object.spec.container_count > _MOST_PATCHED_CONTAINERS:
                return Answer(request.uid, allowed=True)
            decision = _decide(request, request.object, self._policies.in_force(), namespace, final=False)
            if decision.mode == "enforce" and call == _CREATE:
                is_copied = review.author_wrote(RECORD_ANNOTATION)
                return patched(request.uid, creation_patch(request.object, decision, record_is_copied=is_copied))
            if decision.mode == "enforce":
                # A resize drops every change but those to resources, so there is no record to write.
                return patched(request.uid, spec_patch(spec_edits(decision.changes)))
        elif call == _UPDATE and request.object and request.old_object:
            whole = review.read_as(_WholeSpec)
            specs = (each and each.spec for each in (whole.object, whole.old_object))
            return patched(request.uid, reapply_patch(request.object, request.old_object, *specs))
        return Answer(request.uid, allowed=True)

    def validate(self, review: Review, namespace: NamespaceFacts) -> Answer:
        request = review.request
        if request.object is not None and _call(request) in (_CREATE, _RESIZE):
            return self._validate_pod(request, request.object, namespace)
        if request.object is not None and not request.sub_resource:
            if request.kind.kind == "ConfigMap":
                return self._policies.check_edit(review)
            if request.kind.kind != "Pod" and is_workload(request.kind.group, request.kind.kind):
                return Answer(request.uid, allowed=True, warnings=self._foretell(review, request.object, namespace))
        return Answer(request.uid, allowed=True)

    def _validate_pod(self, request: Request[Pod], pod: Pod, namespace: NamespaceFacts) -> Answer:
        policy = self._policies.in_force()
        decision = _decide(request, pod, policy, namespace, final=True)
        received, enforced = decision.qos_before, decision.mode == "enforce"
        if enforced and request.operation == "CREATE":
            decision = _with_record(decision, pod)
        violates = bool(decision.denials)
        answer = Answer(request.uid, allowed=not (violates and enforced))
        if not answer.allowed:
            answer.status = denial(decision)
        elif decision.mode != "audit":
            answer.warnings = warnings(decision.findings, enforced=enforced)
        verdict = "deny" if violates else "allow"
        findings = decision.findings[:MOST_FINDINGS]
        answer.audit_annotations = {
            "qos-class": received,
            "qos-class-after": decision.qos_after,
            "mode": decision.mode,
            "verdict": verdict,
            "policy": policy.hash,
            "findings": msgspec.json.encode(findings).decode(),
        }
        log.info(
            "pod judged",
            uid=request.uid,
            operation=request.sub_resource or "create",
            namespace=namespace.name,
            pod=pod.metadata.name or pod.metadata.generate_name,
            workload="/".join(workload_of(pod.metadata)),
            dryRun=request.dry_run,
            mode=decision.mode,
            verdict=verdict,
            allowed=answer.allowed,
            qosBefore=decision.qos_before,
            qosAfter=decision.qos_after,
            policy=policy.hash,
            overrides=[override.name for override in decision.terms.overrides],
            findings=findings,
        )
        if not request.dry_run:
            self._metrics.count_decision(namespace.name, decision, is_new_pod=request.operation == "CREATE")
        return answer

    def _foretell(self, review: Review, workload: Pod, namespace: NamespaceFacts) -> list[str]:
        """A warning on a controller's pod reaches nobody, so the workload's author gets it instead."""
        owner = workload.metadata.controller
        if owner is not None and owner.group_kind in _MANAGED_BY_WORKLOADS:
            return []
        spec = (review.read_as(_WholeSpec).object or _WholeSpec()).spec
        try:
            pod = pod_of(review.request.kind.kind, {"metadata": {"name": workload.metadata.name}, "spec": spec})
        except msgspec.ValidationError:
            return []
        decision = evaluate(pod, self._policies.in_force(), namespace, datetime.now(UTC))
        if decision.mode == "audit":
            return []
        return warnings(decision.findings, enforced=decision.mode == "enforce", subject=", for its pods")


def _call(request: Request[Pod]) -> tuple[str, str, str]:
    return "" if request.kind.group else request.kind.kind, request.sub_resource, request.operation


def _decide(request: Request[Pod], pod: Pod, policy: Policy, namespace: NamespaceFacts, *, final: bool) -> Decision:
    return evaluate(
        pod,
        policy,
        namespace,
        datetime.now(UTC),
        resized_from=request.old_object if request.sub_resource else None,
        final=final,
        from_kubelet=request.user_info.username.startswith("system:node:"),
    )


def _with_record(decision: Decision, pod: Pod) -> Decision:
    """Add what the mutating call did, which by now shows only in the record."""
    if (record := read_record(pod)) is None:
        return decision
    return replace(
        decision,
        qos_before=qos_class(blocks_of(as_submitted(pod, record).spec)),
        findings=[*decision.findings, *recorded_findings(record, decision.blocks)],
    )
