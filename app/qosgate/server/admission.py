"""Gives a review's handler the policy and the cluster's facts, and logs and counts what it decides."""

import asyncio
from concurrent.futures import Executor
from datetime import UTC, datetime

import msgspec

from qosgate.cluster.cache import ClusterCache
from qosgate.cluster.pod_events import pod_event
from qosgate.engine.facts import empty_namespace
from qosgate.kube.workloads import workload_of
from qosgate.server.events import EventSender
from qosgate.server.logs import LogWriter
from qosgate.server.metrics import Metrics
from qosgate.server.policy_store import PolicyStore
from qosgate.webhook.answer import Answer
from qosgate.webhook.handler import Context, LoggedDecision
from qosgate.webhook.replicas import Replicas
from qosgate.webhook.review import Review
from qosgate.webhook.routing import handler_for


class Admission:
    def __init__(
        self,
        policies: PolicyStore,
        cluster: ClusterCache | None,
        metrics: Metrics,
        events: EventSender | None,
        logs: LogWriter,
    ) -> None:
        self._replicas = Replicas()
        self._events = events
        self._logs = logs
        self._policies = policies
        self._cluster = cluster
        self._metrics = metrics

    def has_to_wait(self, review: Review) -> bool:
        return self._cluster is not None and not self._cluster.knows(review.namespace)

    def answer_at_once(self, endpoint: str, review: Review) -> Answer:
        return self._followed_up(review, self._handle(endpoint, review, self._context(review)))

    async def answer(self, endpoint: str, review: Review, worker: Executor | None) -> Answer:
        """With a `worker`, the handler runs there, so that other reviews go on."""
        if self._cluster is not None and self.has_to_wait(review):
            await self._cluster.wait_for(review.namespace)
        if worker is None:
            return self.answer_at_once(endpoint, review)
        handled = asyncio.get_running_loop().run_in_executor(
            worker, self._handle, endpoint, review, self._context(review)
        )
        return self._followed_up(review, await handled)

    def _context(self, review: Review) -> Context:
        facts = empty_namespace(review.namespace) if self._cluster is None else self._cluster.facts(review.namespace)
        return Context(self._policies.policy, self._policies.configmap, facts, datetime.now(UTC))

    def _followed_up(self, review: Review, answer: Answer) -> Answer:
        if self._cluster and self._cluster.silent_refusals and answer.patch and review.creates_for_real:
            self._cluster.silent_refusals.note_patch(review.namespace, review.metadata)
        return answer

    def _handle(self, endpoint: str, review: Review, context: Context) -> Answer:
        result = self._replicas.handle(handler_for(endpoint, review.request), review, context)
        if result.report is not None:
            self._report(review, context, result.report, result.answer)
        return result.answer

    def _report(self, review: Review, context: Context, report: LoggedDecision, answer: Answer) -> None:
        request, metadata, decision = review.request, review.metadata, report.decision
        # Past structlog, which would take a twentieth of the review.
        self._logs.put_event(
            {
                "time": context.now,
                "level": "info",
                "event": "pod judged",
                "uid": request.uid,
                "operation": request.sub_resource or "create",
                "namespace": context.facts.namespace,
                "pod": metadata.name or metadata.generate_name,
                "workload": "/".join(workload_of(metadata)),
                "dryRun": request.dry_run,
                "mode": decision.mode,
                "verdict": report.verdict,
                "allowed": answer.allowed,
                "qosBefore": decision.qos_before,
                "qosAfter": decision.qos_after,
                "policy": context.policy.hash,
                "overrides": [override.name for override in decision.policy.overrides],
                "findings": msgspec.Raw(report.findings_json),
            }
        )
        if request.dry_run:
            return
        is_new_pod = request.operation == "CREATE"
        self._metrics.count_decision(context.facts.namespace, decision, is_new_pod=is_new_pod)
        # A denied pod never exists, and its controller or its author is told instead.
        if self._events and is_new_pod and answer.allowed and decision.findings and self._events.has_room():
            self._events.put(pod_event(context.facts.namespace, metadata, decision, context.now))
