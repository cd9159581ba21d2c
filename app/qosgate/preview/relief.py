"""How much throttling a decision would end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qosgate.engine.decision import Decision
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.workloads import Workload

Throttling = Mapping[tuple[str, str, str], float]
"""For each throttled container, by its namespace, Kind/name and name: its use in cores, times its throttled share."""


@dataclass(frozen=True, order=True)
class Relief:
    cores: float = 0
    containers: int = 0

    def __add__(self, other: "Relief") -> "Relief":
        return Relief(self.cores + other.cores, self.containers + other.containers)

    def __sub__(self, other: "Relief") -> "Relief":
        return Relief(self.cores - other.cores, self.containers - other.containers)


def relief_of(outcomes: Iterable[tuple[Workload, Decision]], throttling: Throttling) -> Relief:
    relieved = {
        key
        for workload, decision in outcomes
        for old, new in zip(decision.before, decision.after, strict=True)
        if (key := (workload.namespace, workload.kind_and_name, old.name or "")) in throttling
        and cpu_limit_in_effect(old, decision.before) != cpu_limit_in_effect(new, decision.after)
    }
    return Relief(sum(throttling[key] for key in relieved), len(relieved))
