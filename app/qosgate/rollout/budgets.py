"""PodDisruptionBudgets. Only an eviction heeds one, and a controller's restart does not, so a rollout has to.

The pods are counted here, since a budget's own status follows them late, and knows nothing of restarts under way.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from qosgate.formats.text import plural, quoted
from qosgate.kube.pod import ApiStruct, Identity
from qosgate.policy.schema import LabelSelector
from qosgate.policy.selectors import selects
from qosgate.rollout.observed import Budget, Observed, SeenWorkload
from qosgate.rollout.strategies import scaled


class _Spec(ApiStruct):
    selector: dict[str, Any] | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Status(ApiStruct):
    expected_pods: int = 0


class DisruptionBudget(ApiStruct):
    metadata: Identity
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


def budgets_of(
    stored: Iterable[DisruptionBudget], pods: Mapping[str, tuple[str, Mapping[str, str]]], replicas: Mapping[str, int]
) -> list[Budget]:
    """`pods` has each one's workload and labels, by UID. `replicas` has how many each workload wants."""
    by_label, found = defaultdict(list), []
    for uid, (_, labels) in pods.items():
        for pair in labels.items():
            by_label[pair].append(uid)
    for each in stored:
        members = {}
        if each.spec.selector is not None:
            selector = LabelSelector.model_validate(each.spec.selector)
            candidates = min((by_label[pair] for pair in selector.match_labels.items()), key=len, default=pods)
            members = {uid: pods[uid][0] for uid in candidates if selects(selector, pods[uid][1])}
        found.append(_budget(each, members, replicas))
    return found


def _budget(stored: DisruptionBudget, members: Mapping[str, str], replicas: Mapping[str, int]) -> Budget:
    spec = stored.spec
    wanted = sum(replicas.get(workload, number) for workload, number in Counter(members.values()).items())
    expected = max(wanted, stored.status.expected_pods)
    if spec.max_unavailable is not None:
        needed = expected - scaled(spec.max_unavailable, expected, math.ceil)
    else:
        needed = scaled(spec.min_available or 0, expected, math.ceil)
    return Budget(stored.metadata.name, members.keys(), needed)


def why_over_budget(workload: SeenWorkload, observed: Observed, under_way: Collection[str] = ()) -> str | None:
    """If restarting it could break a budget, with every workload that is not at rest at its worst."""
    if not (down := workload.disruption.down):
        return None
    if observed.budgets is None:
        return "you may not list PodDisruptionBudgets, and its restart would take a pod down"
    own = {pod.uid for pod in observed.pods_of(workload.name)}
    for budget in observed.budgets:
        if (
            not own.isdisjoint(budget.pods)
            and _fewest_ready(budget, observed, {workload.name, *under_way}) < budget.needed
        ):
            return (
                f"its restart would take {down:,} {plural('pod', down)} down, and PodDisruptionBudget "
                f"{quoted(budget.name)} has no room for that"
            )
    return None


def _fewest_ready(budget: Budget, observed: Observed, restarting: Collection[str]) -> int:
    covered = [pod for pod in observed.pods if pod.uid in budget.pods]
    ready, fewest = Counter(pod.workload for pod in covered if pod.is_ready), 0
    for name, pods in Counter(pod.workload for pod in covered).items():
        if (workload := observed.workloads.get(name)) is None:
            fewest += ready[name]
        elif name in restarting or not (workload.is_settled or workload.why_left):
            fewest += max(min(ready[name], min(pods, workload.replicas) - workload.disruption.down), 0)
        else:
            fewest += min(ready[name], workload.replicas)
    return fewest
