"""Each container's history in a window."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from qosgate.usage.pods import WorkloadKey
from qosgate.usage.window import Window

LOW_THROTTLING = 0.01


@dataclass(slots=True)
class Run:
    """One container in one pod. None is "no data", which is not zero."""

    periods: float | None = None
    throttled_periods: float | None = None
    memory_peak: float | None = None
    memory_now: float | None = None
    cpu_now: float | None = None
    cpu_seconds: float | None = None
    was_oom_killed: bool = False
    has_jvm_metrics: bool = False
    cpu: Sequence[float] = ()
    """Cores at each of `cpu_points`."""
    cpu_points: Sequence[int] = ()
    periods_now: float | None = None
    """The counter itself, which runs from the container's start."""
    throttled_periods_now: float | None = None
    is_stale: bool = False
    """Whether its kubelet gave the same sample twice."""
    limited_until: int = 0
    """The last point at which it may have had a limit. A StatefulSet's pod keeps its name when it loses one."""
    limits: Mapping[float, int] = field(default_factory=dict)
    """The last point at which it had each CPU limit, in cores. Only fetched where a limit has been raised."""
    throttling: Sequence[tuple[int, float]] = ()
    """The share of throttled periods in each of the window's strides, by the point at which that ends."""
    restarts: Sequence[int] | None = None
    """The point of each."""
    oom_kills: Sequence[int] = ()

    @property
    def was_throttled(self) -> bool:
        return bool(self.periods and (self.throttled_periods or 0) >= LOW_THROTTLING * self.periods)

    def presence(self, step: int) -> float:
        """How much of its steps it ran for. A pod that lives for a minute has a whole point all the same."""
        if len(self.cpu) > 3 or not self.cpu_seconds or not (seconds := sum(self.cpu) * step):
            return 1
        return min(self.cpu_seconds / seconds, 1)

    def after(self, point: int) -> "Run":
        first = bisect.bisect(self.cpu_points, point)
        return Run(cpu=self.cpu[first:], cpu_points=self.cpu_points[first:])


@dataclass
class History:
    window: Window
    runs: dict[tuple[str, WorkloadKey, str], dict[str, Run]] = field(default_factory=lambda: defaultdict(dict))
    """By namespace, workload and container, then by pod."""
    known_pods: dict[str, set[str]] = field(default_factory=dict)
    """By namespace, those with any series, be it only the pod's own."""
    incomplete: set[tuple[str, WorkloadKey]] = field(default_factory=set)
    """Workloads for which a query failed. What did arrive for them is dropped, as it could mislead."""
    problems: list[str] = field(default_factory=list)
    is_from_kubelets: bool = False
    """Then it is one short look, from which no size and no comparison can be made."""
    silent_nodes: dict[str, str] = field(default_factory=dict)
    """Why each gave no data."""

    def of(self, namespace: str, workload: WorkloadKey, container: str) -> Mapping[str, Run]:
        return {} if (namespace, workload) in self.incomplete else self.runs.get((namespace, workload, container), {})

    @cached_property
    def counts_periods(self) -> bool:
        return any(run.periods for each in self.runs.values() for run in each.values())

    @cached_property
    def measured(self) -> Window:
        """The part of the window that has data. Not to be asked before all of that has been fetched."""
        window, runs = self.window, [run for each in self.runs.values() for run in each.values() if run.cpu_points]
        if not runs:
            return window
        first, last = min(run.cpu_points[0] for run in runs), max(run.cpu_points[-1] for run in runs)
        start = window.time_of(first) - timedelta(seconds=window.step) if first else window.start
        return Window(start, window.time_of(last))
