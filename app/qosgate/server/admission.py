"""Gives a review's handler the policy and the cluster's facts, and logs and counts what it decides."""

import asyncio
from concurrent.futures import Executor
from datetime import UTC, datetime

import msgspec
import structlog

from qosgate.cluster.cache import ClusterCache
from qosgate.cluster.pod_events import pod_event
from qosgate.engine.facts import empty_namespace
from qosgate.kube.workloads import workload_of
from qosgate.server.events import EventSender
from qosgate.server.metrics import Metrics
from qosgate.server.policy_store import PolicyStore
from qosgate.webhook.answer import Answer
from qosgate.webhook.handler import Context, LoggedDecision
from qosgate.webhook.replicas import Replicas
from qosgate.webhook.review import Review
from qosgate.webhook.routing import handler_for

log = structlog.get_logger()


class Admission:
    def __init__(
        self, policies: PolicyStore, cluster: ClusterCache | None, metrics: Metrics, events: EventSender | None
    ) -> None:
        self._policies, self._cluster, self._metrics, self._events = policies, cluster, metrics, events
        self._replicas = Replicas()

    async def answer(self, endpoint: str, review: Review, worker: Executor | None) -> Answer:
        """With a `worker`, the handler runs there, so that other reviews go on."""
        cluster = self._cluster
        facts = await cluster.facts(review.namespace) if cluster else empty_namespace(review.namespace)
        context = Context(self._policies.policy, self._policies.configmap, facts, datetime.now(UTC))
        if worker is None:
            answer = self._handle(endpoint, review, context)
        else:
            answer = await asyncio.get_running_loop().run_in_executor(worker, self._handle, endpoint, review, context)
        if cluster and cluster.silent_refusals and answer.patch and review.creates_for_real:
            cluster.silent_refusals.note_patch(review.namespace, review.metadata)
        return answer

    def _handle(self, endpoint: str, review: Review, context: Context) -> Answer:
        result = self._replicas.handle(handler_for(endpoint, review.request), review, context)
        if result.report is not None:
            self._report(review, context, result.report, result.answer)
        return result.answer

    def _report(self, review: Review, context: Context, report: LoggedDecision, answer: Answer) -> None:
        request, metadata, decision = review.request, review.metadata, report.decision
        log.info(
            "pod judged",
            uid=request.uid,
            operation=request.sub_resource or "create",
            namespace=context.facts.namespace,
            pod=metadata.name or metadata.generate_name,
            workload="/".join(workload_of(metadata)),
            dryRun=request.dry_run,
            mode=decision.mode,
            verdict=report.verdict,
            allowed=answer.allowed,
            qosBefore=decision.qos_before,
            qosAfter=decision.qos_after,
            policy=context.policy.hash,
            overrides=[override.name for override in decision.policy.overrides],
            findings=msgspec.Raw(report.findings_json),
        )
        if request.dry_run:
            return
        is_new_pod = request.operation == "CREATE"
        self._metrics.count_decision(context.facts.namespace, decision, is_new_pod=is_new_pod)
        # A denied pod never exists, and its controller or its author is told instead.
        if self._events and is_new_pod and answer.allowed and decision.findings and self._events.has_room():
            self._events.put(pod_event(context.facts.namespace, metadata, decision, context.now))
