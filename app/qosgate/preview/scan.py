"""A cluster's workloads, each judged by its next pod and compared with those that run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from qosgate.engine.changes import ResourceChange, is_limit_change
from qosgate.engine.decision import Decision, LimitFate
from qosgate.engine.evaluate import evaluate
from qosgate.engine.facts import NO_AGENTS, Facts, Snapshot
from qosgate.engine.findings import Finding, finding
from qosgate.engine.reasons import Reason
from qosgate.formats.text import quoted
from qosgate.kube.pod import CPU, PodSpec
from qosgate.policy.matching import Policy
from qosgate.policy.schema import Mode
from qosgate.preview.census import LiveWorkload, Running
from qosgate.preview.uncharged import UnchargedRequests
from qosgate.preview.workload import Preview, preview

_RECENT_SECONDS = 86_400
_MANY_RESTARTS = 3


@dataclass(slots=True)
class LimitCount:
    """CPU limits, one for each container of each pod. A workload with no pod counts as having one."""

    gone: int = 0
    would_go: int = 0
    raised: int = 0
    would_rise: int = 0
    stay: int = 0

    def __add__(self, other: "LimitCount") -> "LimitCount":
        return LimitCount(
            self.gone + other.gone,
            self.would_go + other.would_go,
            self.raised + other.raised,
            self.would_rise + other.would_rise,
            self.stay + other.stay,
        )

    @property
    def going(self) -> int:
        return self.gone + self.would_go

    @property
    def rising(self) -> int:
        return self.raised + self.would_rise

    @property
    def total(self) -> int:
        return self.going + self.rising + self.stay


@dataclass(frozen=True, slots=True)
class PolicyDifference:
    """What another policy would do differently to the next pod."""

    modes: tuple[Mode, Mode]
    allowed: tuple[bool, bool]
    lost: list[Finding]
    gained: list[Finding]


@dataclass(slots=True)
class ScannedWorkload:
    live: LiveWorkload
    preview: Preview
    difference: PolicyDifference | None = None
    told: list[str] = field(default_factory=list)
    """What the installed webhook has said of its newest pod."""

    @property
    def name(self) -> str:
        return self.live.workload.kind_and_name

    @property
    def patched(self) -> int:
        return sum(pods for running, pods in self.live.running.items() if running.is_patched)

    @property
    def unpatched(self) -> int:
        """The running pods that lack a change which enforcing makes to the next."""
        return sum(pods for each, pods in self.live.running.items() if lacks_a_change(each, self.preview.decision))

    @property
    def failure(self) -> Finding | None:
        return next((each for each in self.preview.findings if each.reason is Reason.FAILING), None)

    @property
    def limits(self) -> LimitCount:
        return count_limits(self.live, self.preview.decision)

    @property
    def blockers(self) -> set[str]:
        """What stands in the way of enforcing."""
        return {
            each.blocker or f"denials by {each.rule}"
            for each in self.preview.findings
            if each.blocker or each.outcome == "denied"
        }


@dataclass(slots=True)
class NamespaceTotals:
    rows: list[ScannedWorkload] = field(default_factory=list)
    qos_before: Counter[str] = field(default_factory=Counter)
    qos_after: Counter[str] = field(default_factory=Counter)

    @property
    def limits(self) -> LimitCount:
        return sum((row.limits for row in self.rows), LimitCount())

    @property
    def blockers(self) -> Counter[str]:
        """With the number of workloads that each holds."""
        return Counter(each for row in self.rows for each in row.blockers)


@dataclass
class ClusterScan:
    policy: Policy
    snapshot: Snapshot
    now: datetime
    rows: list[ScannedWorkload] = field(default_factory=list)
    against: Policy | None = None
    is_policy_unknown: bool = False
    """The installed one could not be read, so `policy` is only the default."""
    idle_exemptions: list[str] = field(default_factory=list)
    cluster_options: list[str] = field(default_factory=list)
    """With these, a printed command reaches the same cluster."""
    policy_options: list[str] = field(default_factory=list)
    uncharged: UnchargedRequests = field(default_factory=UnchargedRequests)

    def judge(self, workloads: Iterable[LiveWorkload]) -> None:
        for live in (part for each in workloads for part in self._parts(each)):
            facts = self.snapshot.facts(live.workload.namespace)
            row = ScannedWorkload(live, preview(live.workload, self.policy, facts, self.now))
            row.preview.findings += [*_failures(live, self.now), *_differences(live, row.preview.decision)]
            if self.against is not None:
                row.difference = self._compare(row.preview, self.against, facts)
            self.rows.append(row)

    @property
    def namespaces(self) -> dict[str, NamespaceTotals]:
        totals: dict[str, NamespaceTotals] = {}
        for row in self.rows:
            own = totals.setdefault(row.preview.workload.namespace, NamespaceTotals())
            own.rows.append(row)
            for running, pods in row.live.running.items():
                own.qos_before[running.qos] += pods
                own.qos_after[row.preview.decision.qos_after] += pods
        return totals

    def exemptions_matching_nothing(self) -> list[str]:
        used = set()
        for row in self.rows:
            policy = row.preview.decision.policy
            used |= {each.name for each in policy.expired + policy.exemptions if not each.match.picks_containers}
            containers = [block.container for block in row.preview.decision.before if block.container]
            picking = {
                self.policy.exemptions[i].name
                for each in containers
                for i in self.policy.picking[each.name, each.image]
            }
            used |= picking & {each.name for each in policy.expired + policy.exemptions}
        return [each.name for each in self.policy.exemptions if each.name not in used]

    def _parts(self, live: LiveWorkload) -> list[LiveWorkload]:
        """The webhook judges a DaemonSet's pod by its own node, so they need not all fare alike."""
        fleet, facts = self.snapshot.surroundings.fleet, self.snapshot.facts(live.workload.namespace)
        if fleet is None or not fleet.nodes or not live.nodes:
            return [live]
        agents = NO_AGENTS.value if facts.agents.value.are_too_many else facts.agents.value
        by_kind: dict[object, LiveWorkload] = {}
        for running, nodes in live.nodes.items():
            for node in nodes:
                there = PodSpec(node_name=node)
                kind = fleet.proof_of(node), fleet.reach(there).smallest_cpu, fleet.agent_beside(there, agents)
                if kind not in by_kind:
                    by_kind[kind] = live.on_node(node, Counter())
                by_kind[kind].running[running] += 1
        by_outcome: dict[tuple[Reason, ...], LiveWorkload] = {}
        for part in by_kind.values():
            findings = evaluate(part.workload.pod, self.policy, facts, self.now).findings
            if (alike := by_outcome.setdefault(tuple(each.reason for each in findings), part)) is not part:
                alike.running += part.running
        if len(by_outcome) > 1:
            for part in by_outcome.values():
                part.workload = replace(part.workload, like_node=part.workload.pod.spec.node_name)
        return list(by_outcome.values())

    def _compare(self, judged: Preview, against: Policy, facts: Facts) -> PolicyDifference | None:
        old, new = judged.decision, evaluate(judged.workload.pod, against, facts, self.now)
        before, after = _effects(old), _effects(new)
        if before.keys() == after.keys() and (old.mode == new.mode or not after):
            return None
        return PolicyDifference(
            (old.mode, new.mode),
            (not old.denials, not new.denials),
            [each for each in before if each not in after],
            [each for each in after if each not in before or old.mode != new.mode],
        )


def by_workload(rows: Iterable[ScannedWorkload]) -> list[list[ScannedWorkload]]:
    """A DaemonSet can have several rows."""
    found: dict[tuple[str, str], list[ScannedWorkload]] = {}
    for row in rows:
        found.setdefault((row.live.workload.namespace, row.name), []).append(row)
    return list(found.values())


def count_limits(live: LiveWorkload, decision: Decision) -> LimitCount:
    fates, total = decision.limit_fates(), LimitCount()
    if not live.pods:
        changed = {each.block.name for each in decision.changes if is_limit_change(each)}
        for name, fate in fates.items():
            _count(total, fate, 1, is_done=decision.mode == "enforce" or name not in changed)
    for running, pods in live.running.items():
        values = dict(running.values)
        for name, fate in fates.items():
            if name in running.names:
                is_raised = _is_raised(running, name, decision) and not running.is_raised_in_place
                is_done = is_raised if fate == "raised" else (name, "limits", CPU) not in values
                _count(total, fate, pods, is_done=is_done)
    return total


def _count(total: LimitCount, fate: LimitFate, number: int, *, is_done: bool) -> None:
    match fate, is_done:
        case "removed", True:
            total.gone += number
        case "removed", False:
            total.would_go += number
        case "raised", True:
            total.raised += number
        case "raised", False:
            total.would_rise += number
        case _:
            total.stay += number


def _is_raised(running: Running, name: str | None, decision: Decision) -> bool:
    """From the same limit as the next pod's. How far depends on the nodes of its day."""
    return name in decision.raised and (name, decision.raised[name].authors) in running.raised_from


def lacks_a_change(running: Running, decision: Decision) -> bool:
    values = dict(running.values)
    for change in decision.changes:
        if isinstance(change, ResourceChange) and change.rule and change.block.name in running.names:
            value = values.get((change.block.name, change.section, change.resource))
            if change.new is None:
                lacks_it = value is not None
            else:
                lacks_it = value in (None, change.old) or (running.is_raised_in_place and (value or 0) < change.new)
            if lacks_it:
                return True
    return False


def _failures(live: LiveWorkload, now: datetime) -> Iterator[Finding]:
    """A patched pod that is down, or has been killed lately or keeps crashing. One plain crash is life."""
    if (symptom := live.symptom) is None:
        return
    is_recent = symptom.time is None or now.timestamp() - symptom.time < _RECENT_SECONDS
    if symptom.is_down or (is_recent and (symptom.kind == "grave" or symptom.restarts >= _MANY_RESTARTS)):
        names = {"namespace": live.workload.namespace, "workload": quoted(live.workload.kind_and_name, 330)}
        yield finding("pod", "warned", None, Reason.FAILING.explain(what=symptom.words, **names))


def _differences(live: LiveWorkload, decision: Decision) -> Iterator[Finding]:
    """Where running pods have another CPU limit than the next, and not merely because it would be changed."""
    others = Counter[tuple[int, str]]()
    for running, pods in live.running.items():
        values = dict(running.values)
        for index, (before, after) in enumerate(zip(decision.before, decision.after, strict=True)):
            limit = values.get((before.name, "limits", CPU))
            is_expected = limit in (before.limits.get(CPU), after.limits.get(CPU))
            # A pod that was raised where the next will lose its limit only lacks that change.
            if (before.name, before.limits.get(CPU)) in running.raised_from:
                is_expected |= running.is_raised_in_place or before.limits != after.limits
            if before.name in running.names and not is_expected and not _is_raised(running, before.name, decision):
                others[index, f"a CPU limit of {limit}" if limit else "no CPU limit"] += pods
    for (index, now), pods in others.items():
        block = decision.before[index]
        asked = f"a limit of {block.limits[CPU]}" if CPU in block.limits else "none"
        particulars = {"now": now, "pods": f"{pods:,} of {live.pods:,}", "next": asked}
        yield finding("pod", "warned", block, Reason.DIFFERS.explain(**particulars))


def _effects(decision: Decision) -> dict[Finding, None]:
    return dict.fromkeys(each for each in decision.findings if each.outcome != "exempt")
