"""A cluster's pods, judged one at a time and folded into workloads."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from qosgate.engine.decision import Decision
from qosgate.engine.evaluate import evaluate
from qosgate.engine.facts import Facts, Snapshot
from qosgate.engine.findings import Finding
from qosgate.engine.reasons import Reason
from qosgate.kube.pod import Container, Metadata, Pod, PodSpec
from qosgate.kube.workloads import Workload
from qosgate.patching.record import read_record
from qosgate.patching.undo import as_submitted
from qosgate.policy.matching import Policy
from qosgate.policy.schema import Mode
from qosgate.preview.remedies import Remedies, limits_left
from qosgate.preview.workload import GRAVEST_FIRST, Preview, gravest, preview


@dataclass(frozen=True, slots=True)
class Difference:
    """What another policy would do differently to a pod that is submitted anew."""

    modes: tuple[Mode, Mode]
    allowed: tuple[bool, bool]
    lost: list[Finding]
    gained: list[Finding]


@dataclass(slots=True)
class ScannedWorkload:
    preview: Preview
    """In outline, of the pod that fares worst, with the findings of all."""
    pods: int = 0
    patched: int = 0
    unpatched: int = 0
    """Pods that enforcing would change."""
    difference: Difference | None = None


@dataclass(slots=True)
class NamespaceTotals:
    workloads: int = 0
    qos_before: Counter[str] = field(default_factory=Counter)
    qos_after: Counter[str] = field(default_factory=Counter)
    limits_removed: int = 0
    limits_kept: int = 0


class ClusterScan:
    def __init__(self, policy: Policy, snapshot: Snapshot, now: datetime, against: Policy | None = None) -> None:
        self.policy = policy
        self.snapshot = snapshot
        self.now = now
        self.against = against
        self.namespaces: dict[str, NamespaceTotals] = {}
        self.remedies: Counter[str] = Counter()
        """Each change that would let more limits go, and how many."""
        self._rows: dict[tuple[str, str, str], ScannedWorkload] = {}
        self._remedies = Remedies(policy, now)

    @property
    def rows(self) -> list[ScannedWorkload]:
        return [row for _, row in sorted(self._rows.items())]

    def add(self, workload: Workload) -> None:
        """`workload` stands for one of its pods here."""
        pod, facts = workload.pod, self.snapshot.facts(workload.namespace)
        judged = preview(workload, self.policy, facts, self.now, stored=True)
        totals = self.namespaces.setdefault(workload.namespace, NamespaceTotals())
        key = workload.namespace, workload.kind, workload.name
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = ScannedWorkload(_outline(judged))
            totals.workloads += 1
        else:
            row.preview = _merged(row.preview, _outline(judged))
        record = read_record(pod)
        row.pods += 1
        row.patched += record is not None
        row.unpatched += bool(judged.decision.changes)
        totals.qos_before[judged.decision.qos_before] += 1
        totals.qos_after[judged.decision.qos_after] += 1
        totals.limits_removed += sum(finding.reason is Reason.REMOVED for finding in judged.findings)
        totals.limits_kept += limits_left(judged.decision)
        self.remedies.update(dict(self._remedies.for_pod(pod, judged.decision, facts)))
        if self.against is not None and row.difference is None:
            row.difference = self._compare(as_submitted(pod, record) if record else pod, self.against, facts)

    def blockers(self) -> dict[str, Counter[str]]:
        """By namespace: what stands in the way of enforcing, and for how many workloads."""
        found: dict[str, Counter[str]] = {name: Counter() for name in self.namespaces}
        for row in self._rows.values():
            found[row.preview.workload.namespace].update(set(_blockers(row.preview.findings)))
        return found

    def _compare(self, pod: Pod, against: Policy, facts: Facts) -> Difference | None:
        old, new = (evaluate(pod, policy, facts, self.now) for policy in (self.policy, against))
        before, after = _effects(old), _effects(new)
        if before.keys() == after.keys() and (old.mode == new.mode or not after):
            return None
        return Difference(
            (old.mode, new.mode),
            (not old.denials, not new.denials),
            [finding for finding in before if finding not in after],
            [finding for finding in after if finding not in before or old.mode != new.mode],
        )


def _effects(decision: Decision) -> dict[Finding, None]:
    return dict.fromkeys(finding for finding in decision.findings if finding.outcome != "exempt")


def _outline(judged: Preview) -> Preview:
    """Only the pod's name and resources, and none of the changes: a large cluster has ten thousand of these."""

    def sizes(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            Container(each.name, resources=each.resources, restart_policy=each.restart_policy) for each in containers
        )

    pod = judged.workload.pod
    spec = PodSpec(sizes(pod.spec.containers), sizes(pod.spec.init_containers), pod.spec.resources)
    workload = dataclasses.replace(judged.workload, pod=Pod(Metadata(pod.metadata.name), spec))
    return Preview(
        workload,
        replace(judged.decision, before=(), after=(), changes=(), remarks=judged.decision.findings),
        judged.findings,
    )


def _merged(one: Preview, other: Preview) -> Preview:
    worse = min(one, other, key=lambda each: [*GRAVEST_FIRST, None].index(gravest(each.decision.findings)))
    return Preview(worse.workload, worse.decision, list(dict.fromkeys([*one.findings, *other.findings])))


def _blockers(findings: Iterable[Finding]) -> Iterable[str]:
    for finding in findings:
        if finding.reason.blocker:
            yield finding.reason.blocker
        elif finding.outcome == "denied":
            yield f"denials by {finding.rule}"
