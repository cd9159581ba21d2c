"""Each container's history in a window, fetched a batch of pods at a time."""

import asyncio
import bisect
import json
import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from qosgate.usage.ownership import OWNER_METRICS, Ownership, WorkloadKey
from qosgate.usage.prometheus import Prometheus, QueryError, Series
from qosgate.usage.window import Window

LOW_THROTTLING = 0.01

_PODS_PER_QUERY = 100
_CPU = "container_cpu_usage_seconds_total"
_PERIODS = "container_cpu_cfs_periods_total"
# Not the pod's own cgroup, nor its pause container.
_CONTAINERS = 'container!="",container!="POD"'


@dataclass(slots=True)
class Run:
    """One container in one pod. None is "no data", which is not zero."""

    periods: float | None = None
    throttled_periods: float | None = None
    memory_peak: float | None = None
    memory_now: float | None = None
    cpu_now: float | None = None
    oom_kills: float = 0
    cpu: Sequence[float] = ()
    """Cores at each of `cpu_points`."""
    cpu_points: Sequence[int] = ()
    periods_now: float | None = None
    limited_until: int = 0
    """The last point at which it may have had a limit. A StatefulSet's pod keeps its name when it loses one."""

    @property
    def was_throttled(self) -> bool:
        return bool(self.periods and (self.throttled_periods or 0) >= LOW_THROTTLING * self.periods)

    def after(self, point: int) -> "Run":
        first = bisect.bisect(self.cpu_points, point)
        return Run(cpu=self.cpu[first:], cpu_points=self.cpu_points[first:])


@dataclass
class History:
    window: Window
    runs: dict[tuple[str, WorkloadKey, str], dict[str, Run]] = field(default_factory=lambda: defaultdict(dict))
    """By namespace, workload and container, then by pod."""
    incomplete: set[tuple[str, WorkloadKey]] = field(default_factory=set)
    """Workloads for which a query failed. What did arrive for them is dropped, as it could mislead."""
    problems: list[str] = field(default_factory=list)

    def of(self, namespace: str, workload: WorkloadKey, container: str) -> Mapping[str, Run]:
        return {} if (namespace, workload) in self.incomplete else self.runs.get((namespace, workload, container), {})


async def fetch_history(
    prometheus: Prometheus,
    window: Window,
    running: Mapping[str, Mapping[str, WorkloadKey]],
    progress: Callable[[int, int | None], None],
) -> History:
    """`running` gives each running pod's workload, by namespace."""
    history, waiting, done = History(window), list(running), 0

    async def work() -> None:
        nonlocal done
        while waiting:
            namespace = waiting.pop()
            await _NamespaceFetch(prometheus, history, namespace).run(running[namespace])
            done += 1
            progress(done, len(running))

    # Two at a time: the same Prometheus is evaluating somebody's alerts.
    await asyncio.gather(work(), work())
    history.problems.sort()
    return history


class _NamespaceFetch:
    def __init__(self, prometheus: Prometheus, history: History, namespace: str) -> None:
        self._prometheus = prometheus
        self._history = history
        self._window = history.window
        self._namespace = namespace
        self._here = f"namespace={json.dumps(namespace)}"
        self._owners: dict[str, WorkloadKey] = {}

    async def run(self, running: Mapping[str, WorkloadKey]) -> None:
        window, select = self._window, self._prometheus.selector
        try:
            names = await self._prometheus.label_values("pod", select(_CPU, self._here), window.start, window.end)
            owner_series = {
                metric: await self._prometheus.instant(
                    f"max by ({label}, owner_kind, owner_name) "
                    f"(max_over_time({select(metric, self._here)}[{window.seconds}s]))",
                    window.end,
                )
                for metric, label in OWNER_METRICS.items()
                if set(names) - running.keys()
            }
        except QueryError as error:
            self._give_up(set(running.values()), error)
            return
        ownership = Ownership(running, owner_series)
        self._owners = {name: owner for name in sorted({*names, *running}) if (owner := ownership.of(name))}
        pods = list(self._owners)
        for start in range(0, len(pods), _PODS_PER_QUERY):
            await self._fetch_in_halves_if_need_be(pods[start : start + _PODS_PER_QUERY])

    async def _fetch_in_halves_if_need_be(self, pods: list[str]) -> None:
        try:
            await self._fetch(pods)
        except QueryError as error:
            if len(pods) == 1 or not error.asks_too_much:
                self._give_up({self._owners[pod] for pod in pods}, error)
                return
            await self._fetch_in_halves_if_need_be(pods[: len(pods) // 2])
            await self._fetch_in_halves_if_need_be(pods[len(pods) // 2 :])

    def _give_up(self, workloads: set[WorkloadKey], error: QueryError) -> None:
        self._history.incomplete.update((self._namespace, each) for each in workloads)
        if (problem := f"A query for namespace {self._namespace} failed: {error}.") not in self._history.problems:
            self._history.problems.append(problem)

    async def _fetch(self, pods: list[str]) -> None:
        window, these = self._window, _named(pods)

        def series(metric: str, *more: str) -> str:
            return self._prometheus.selector(metric, self._here, these, _CONTAINERS, *more)

        def increase(metric: str) -> str:
            # A restart is a new id, to be added. The same id twice is one container that was scraped twice.
            return f"sum by (pod, container) (max by (pod, container, id, name) (increase({series(metric)}{span})))"

        span, step, cpu, memory = (
            f"[{window.seconds}s]",
            window.step,
            series(_CPU),
            series("container_memory_working_set_bytes"),
        )
        killed = series("kube_pod_container_status_last_terminated_reason", 'reason="OOMKilled"')
        for attribute, query in {
            "periods": increase(_PERIODS),
            "throttled_periods": increase("container_cpu_cfs_throttled_periods_total"),
            "memory_peak": f"max by (pod, container) (max_over_time({memory}{span}))",
            "periods_now": f"max by (pod, container) ({series(_PERIODS)})",
            "memory_now": f"max by (pod, container) ({memory})",
            "oom_kills": f"{increase('container_oom_events_total')} > 0 or max_over_time({killed}{span}) > 0",
        }.items():
            for each in await self._prometheus.instant(query, window.end):
                if math.isfinite(each.value[1]):
                    setattr(self._run_of(each), attribute, each.value[1])
        # rate() spreads a young container's use over the whole step, and needs two samples in it. Else, irate().
        averaged = f"rate({cpu}[{min(step, window.seconds)}s]) and {cpu} offset {step}s"
        query = f"max by (pod, container) ({averaged} or irate({cpu}[15m]) and {cpu})"
        freed = set()
        for each in await self._prometheus.over_time(query, window.first_point, window.end, step):
            self._keep_cpu(run := self._run_of(each), [pair for pair in each.values if math.isfinite(pair[1])])
            if run.was_throttled and run.cpu_now is not None and run.periods_now is None:
                freed.add(each.metric["pod"])
        if freed:
            periods = self._prometheus.selector(_PERIODS, self._here, _named(freed), _CONTAINERS)
            query = f"max by (pod, container) (max_over_time(timestamp({periods})[{window.seconds}s:{step}s]))"
            for each in await self._prometheus.instant(query, window.end):
                self._run_of(each).limited_until = math.ceil((each.value[1] - window.first_point.timestamp()) / step)

    def _keep_cpu(self, run: Run, values: list[tuple[float, float]]) -> None:
        first, step = self._window.first_point.timestamp(), self._window.step
        points = [round((time - first) / step) for time, _ in values]
        run.limited_until = max(points, default=0)
        if points and points[-1] == self._window.points - 1:
            run.cpu_now = values[-1][1]
        elif len(points) > 1:
            del points[-1], values[-1]  # The container ended during that step.
        run.cpu, run.cpu_points = array("d", [cores for _, cores in values]), array("H", points)

    def _run_of(self, series: Series) -> Run:
        pod = series.metric["pod"]
        return self._history.runs[self._namespace, self._owners[pod], series.metric["container"]].setdefault(pod, Run())


def _named(pods: Iterable[str]) -> str:
    return f"pod=~{json.dumps('|'.join(map(re.escape, pods)))}"
