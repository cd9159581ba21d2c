"""Asks Prometheus for each container's history, a batch of pods at a time."""

import asyncio
import json
import math
from array import array
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from qosgate.usage.history import History, Run
from qosgate.usage.ownership import OWNER_METRICS, Ownership
from qosgate.usage.pods import NamespacePods, Pods, WorkloadKey
from qosgate.usage.sources import CPU_METRIC, MEMORY_METRIC, PERIODS_METRIC, THROTTLED_METRIC, OnProgress
from qosgate.usage.sources.mixed_clusters import CLUSTER_LABELS, mixed_clusters
from qosgate.usage.sources.prometheus import Prometheus, QueryError, Series
from qosgate.usage.window import RATE_SECONDS, Window

_PODS_PER_QUERY = 100
# A query names its pods up to four times, and VictoriaMetrics takes 16 KiB.
_CHARACTERS_OF_NAMES = 3400
_OOM_EVENTS = "container_oom_events_total"
_LIMITS = "kube_pod_container_resource_limits"
_RESTARTS = "kube_pod_container_status_restarts_total"
_LAST_REASON = "kube_pod_container_status_last_terminated_reason"
_REASON = "kube_pod_container_status_terminated_reason"  # All that a pod which is never restarted has.
_JVM_METRICS = (
    "jvm_memory_used_bytes",
    "jvm_memory_bytes_used",
)  # Micrometer's and the JMX exporter's, and its old name.
_OOM_KILLED = 'reason="OOMKilled"'
# Not the pod's own cgroup, nor its pause container.
_CONTAINERS = 'container!="",container!="POD"'


class Queries:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus

    async def look(self, seconds: int, pods: Pods, progress: OnProgress) -> History:
        now = datetime.now(UTC)
        return await self.history(Window(now - timedelta(seconds=max(seconds, RATE_SECONDS)), now), pods, progress)

    async def history(self, window: Window, pods: Pods, progress: OnProgress) -> History:
        history, done = History(window), 0
        fetches = [_NamespaceFetch(self._prometheus, history, name, there) for name, there in pods.items()]

        async def for_each(step: Callable[[_NamespaceFetch], Awaitable[None]]) -> None:
            async def work() -> None:
                nonlocal done
                for each in waiting:
                    await step(each)
                    progress((done := done + 1) // 2, len(fetches))

            # Two at a time: the same Prometheus is evaluating somebody's alerts.
            waiting = iter(fetches)
            await asyncio.gather(work(), work())

        await for_each(_NamespaceFetch.survey)
        running = {pod for there in pods.values() for pod in there.running}
        if problem := mixed_clusters([series for each in fetches for series in each.surveyed], running):
            history.problems.append(problem)
            history.incomplete = {(name, each) for name, there in pods.items() for each in there.workloads}
        else:
            await for_each(_NamespaceFetch.fetch)
        history.problems.sort()
        return history


class _NamespaceFetch:
    def __init__(self, prometheus: Prometheus, history: History, namespace: str, pods_there: NamespacePods) -> None:
        self._prometheus, self._history, self._window = prometheus, history, history.window
        self._namespace, self._pods = namespace, pods_there
        self._span = f"[{history.window.seconds}s]"
        self._owners: dict[str, WorkloadKey] = {}
        self._first_point = history.window.points
        self.surveyed: list[Series] = []

    async def survey(self) -> None:
        """Which pods there have been. By a query, since not every store lists a label's values."""
        series = self._prometheus.selector(CPU_METRIC, f"namespace={json.dumps(self._namespace)}")
        query = f"count by (namespace, pod, {', '.join(CLUSTER_LABELS)}) (count_over_time({series}{self._span}))"
        try:
            self.surveyed = await self._prometheus.instant(query, self._window.end)
            names = self._history.known_pods[self._namespace] = {each.metric.get("pod", "") for each in self.surveyed}
            owner_series = {
                metric: await self._state(metric, f"max_over_time(%s{self._span})", label, "owner_kind", "owner_name")
                for metric, label in OWNER_METRICS.items()
                if names - self._pods.running.keys()
            }
        except QueryError as error:
            self._give_up(self._pods.workloads, error)
            return
        ownership = Ownership(self._pods.owners, owner_series, self._pods.workloads)
        self._owners = {name: owner for name in sorted(names) if (owner := ownership.of(name))}

    async def fetch(self) -> None:
        for pods in _batches(self._owners):
            await self._in_halves_if_need_be(self._fetch_usage, pods)
        for pods in _batches(pod for pod, owner in self._owners.items() if owner in self._pods.raised):
            await self._in_halves_if_need_be(self._fetch_limits, pods)
        try:
            troubled = await self._find_troubled() if self._owners else []
            await self._find_jvms()
        except QueryError as error:
            self._give_up(self._pods.workloads, error)
            return
        for pods in _batches(troubled):
            await self._in_halves_if_need_be(self._fetch_troubles, pods)

    async def _in_halves_if_need_be(self, fetch: Callable[[list[str]], Awaitable[None]], pods: list[str]) -> None:
        try:
            await fetch(pods)
        except QueryError as error:
            if len(pods) == 1 or not error.asks_too_much:
                self._give_up({self._owners[pod] for pod in pods}, error)
                return
            await self._in_halves_if_need_be(fetch, pods[: len(pods) // 2])
            await self._in_halves_if_need_be(fetch, pods[len(pods) // 2 :])

    def _give_up(self, workloads: Iterable[WorkloadKey], error: QueryError) -> None:
        self._history.incomplete.update((self._namespace, each) for each in workloads)
        if (problem := f"A query for namespace {self._namespace} failed: {error}.") not in self._history.problems:
            self._history.problems.append(problem)

    async def _fetch_usage(self, pods: list[str]) -> None:
        window, span, step = self._window, self._span, self._window.step
        cpu, memory, periods, throttled = (
            self._cadvisor(each, pods) for each in (CPU_METRIC, MEMORY_METRIC, PERIODS_METRIC, THROTTLED_METRIC)
        )
        for attribute, query in {
            "periods": _total(f"increase({periods}{span})"),
            "throttled_periods": _total(f"increase({throttled}{span})"),
            "cpu_seconds": _total(_all_cores(f"increase({cpu}{span})")),
            "memory_peak": f"max by (pod, container) (max_over_time({memory}{span}))",
            "periods_now": f"max by (pod, container) ({periods})",
            "throttled_periods_now": f"max by (pod, container) ({throttled})",
            "memory_now": f"max by (pod, container) ({memory})",
        }.items():
            for each in await self._prometheus.instant(query, window.end):
                if math.isfinite(each.value[1]):
                    setattr(self._run_of(each), attribute, each.value[1])
        # rate() spreads a young container's use over the whole step, and needs two samples in it. Else, irate().
        averaged = f"rate({cpu}[{step}s]) and {cpu} offset {step}s"
        query = f"max by (pod, container) ({_all_cores(f'{averaged} or irate({cpu}[15m]) and {cpu}')})"
        freed = set()
        for each in await self._over_time(query):
            self._keep_cpu(run := self._run_of(each), self._by_point(each))
            if run.periods and run.cpu_now is not None and run.periods_now is None:
                freed.add(each.metric["pod"])
        stride = f"[{window.stride * step}s]"
        query = f"{_total(f'increase({throttled}{stride})')} / {_total(f'increase({periods}{stride})')}"
        for each in await self._over_time(query, window.stride):
            self._run_of(each).throttling = self._by_point(each)
        if freed:
            last_seen = f"max_over_time(timestamp({self._cadvisor(PERIODS_METRIC, freed)})[{window.seconds}s:{step}s])"
            for each in await self._prometheus.instant(f"max by (pod, container) ({last_seen})", window.end):
                self._run_of(each).limited_until = math.ceil((each.value[1] - window.first_point.timestamp()) / step)

    async def _fetch_limits(self, pods: list[str]) -> None:
        """Many stores drop cAdvisor's, and not all have kube-state-metrics."""
        quota, period = (self._cadvisor(f"container_spec_cpu_{each}", pods) for each in ("quota", "period"))
        declared = self._state_query(_LIMITS, "%s", ("pod", "container"), 'resource="cpu"', pods)
        for each in await self._over_time(declared) or await self._over_time(
            f"min by (pod, container) ({quota} / {period})"
        ):
            if run := self._known_run(each):
                run.limits = {cores: point for point, cores in self._by_point(each)}

    async def _find_troubled(self) -> list[str]:
        """The few pods in which a container has restarted or been killed."""
        troubled, highest = set(), f"max_over_time(%s{self._span})"
        for each in await self._state(_RESTARTS, highest, "pod", "container"):
            if run := self._known_run(each):
                run.restarts = ()
                troubled |= {each.metric["pod"]} if each.value[1] else set()
        for metric in (_LAST_REASON, _REASON):
            for each in await self._state(metric, highest, "pod", "container", where=_OOM_KILLED):
                if each.value[1] and (run := self._known_run(each)):
                    run.was_oom_killed = True
                    troubled.add(each.metric["pod"])
        events = f"increase({self._cadvisor(_OOM_EVENTS)}{self._span})"
        for each in await self._prometheus.instant(f"max by (pod, container) ({events}) > 0", self._window.end):
            if run := self._known_run(each):
                run.was_oom_killed = True
                troubled.add(each.metric["pod"])
        return sorted(troubled)

    async def _find_jvms(self) -> None:
        if not self._owners:
            return
        series = [self._prometheus.selector(each, f"namespace={json.dumps(self._namespace)}") for each in _JVM_METRICS]
        query = " or ".join(f"count by (pod, container) ({each})" for each in series)
        for each in await self._prometheus.instant(query, self._window.end):
            # A target that is scraped by its pod's annotations may name no container.
            if pod := self._pods.running.get(each.metric.get("pod", "")):
                own = [name for name, size in pod.containers.items() if not size.is_brief]
                each.metric.setdefault("container", own[0] if len(own) == 1 else "")
            if run := self._known_run(each):
                run.has_jvm_metrics = True

    async def _fetch_troubles(self, pods: list[str]) -> None:
        for each in await self._over_time(self._state_query(_RESTARTS, "%s", ("pod", "container"), pods=pods)):
            if run := self._known_run(each):
                run.restarts = _increments(self._from_birth(run, self._by_point(each)))
        query = self._state_query(_LAST_REASON, "%s", ("pod", "container"), _OOM_KILLED, pods)
        for each in await self._over_time(query):
            if run := self._known_run(each):
                killed = {point for point, value in self._by_point(each) if value}
                run.oom_kills = [point for point in run.restarts or () if point in killed]
        for each in await self._over_time(self._state_query(_REASON, "%s", ("pod", "container"), _OOM_KILLED, pods)):
            if (run := self._known_run(each)) and not run.oom_kills:
                run.oom_kills = [point for point, value in self._by_point(each) if value][:1]
        for each in await self._over_time(f"max by (pod, container) ({self._cadvisor(_OOM_EVENTS, pods)})"):
            if run := self._known_run(each):
                run.oom_kills = max(run.oom_kills, _increments(self._by_point(each)), key=len)

    def _from_birth(self, run: Run, counts: list[tuple[int, float]]) -> list[tuple[int, float]]:
        """A pod that was born after the store's first data started from 0, however soon it crashed."""
        is_new = counts and run.cpu_points and self._first_point + 1 < run.cpu_points[0] >= counts[0][0] - 2
        return [(0, 0), *counts] if is_new else counts

    def _cadvisor(self, metric: str, pods: Iterable[str] | None = None) -> str:
        these = f"pod=~{_any_of(pods)}" if pods else ""
        return self._prometheus.selector(metric, f"namespace={json.dumps(self._namespace)}", these, _CONTAINERS)

    async def _state(self, metric: str, function: str, *labels: str, where: str = "") -> list[Series]:
        return _as_exported(
            await self._prometheus.instant(self._state_query(metric, function, labels, where), self._window.end)
        )

    def _state_query(
        self, metric: str, function: str, labels: Iterable[str], where: str = "", pods: Iterable[str] = ()
    ) -> str:
        """Where kube-state-metrics is scraped without honor_labels, `pod` is its own and `exported_pod` ours."""
        here, select = json.dumps(self._namespace), self._prometheus.selector
        scopes = [
            (f'namespace={here},exported_namespace=""', f"pod=~{_any_of(pods)}" if pods else ""),
            (f"exported_namespace={here}", f"exported_pod=~{_any_of(pods)}" if pods else ""),
        ]
        # A native sidecar is among the init containers.
        names = dict.fromkeys([metric, metric.replace("kube_pod_container_", "kube_pod_init_container_")])
        variants = [select(name, *scope, where) for name in names for scope in scopes]
        kept = ", ".join(f"{label}, exported_{label}" for label in labels)
        return " or ".join(f"max by ({kept}) ({function % each})" for each in variants)

    async def _over_time(self, query: str, stride: int = 1) -> list[Series]:
        window = self._window
        start = window.time_of((window.points - 1) % stride)
        return _as_exported(await self._prometheus.over_time(query, start, window.end, stride * window.step))

    def _by_point(self, series: Series) -> list[tuple[int, float]]:
        first, step = self._window.first_point.timestamp(), self._window.step
        return [(round((time - first) / step), value) for time, value in series.values if math.isfinite(value)]

    def _keep_cpu(self, run: Run, values: list[tuple[int, float]]) -> None:
        run.limited_until = values[-1][0] if values else 0
        self._first_point = min(self._first_point, values[0][0]) if values else self._first_point
        if values and values[-1][0] == self._window.points - 1:
            run.cpu_now = values[-1][1]
        elif len(values) > 1:
            del values[-1]  # The container ended during that step.
        run.cpu, run.cpu_points = array("d", [cores for _, cores in values]), array("H", [point for point, _ in values])

    def _run_of(self, series: Series) -> Run:
        pod = series.metric["pod"]
        return self._history.runs[self._namespace, self._owners[pod], series.metric["container"]].setdefault(pod, Run())

    def _known_run(self, series: Series) -> Run | None:
        pod, container = series.metric.get("pod", ""), series.metric.get("container", "")
        return self._history.runs.get((self._namespace, self._owners.get(pod, ("", "")), container), {}).get(pod)


def _total(query: str) -> str:
    """A restart is a new id, to be added. The same id twice is one container that was scraped twice."""
    return f"sum by (pod, container) (max by (pod, container, id, name) ({query}))"


def _all_cores(query: str) -> str:
    """Some cAdvisors have a series for each core, and some a total beside those."""
    return f'sum without (cpu) (label_replace({query}, "is_total", "yes", "cpu", "total"))'


def _as_exported(found: list[Series]) -> list[Series]:
    for each in found:
        each.metric |= {
            key.removeprefix("exported_"): value for key, value in each.metric.items() if key.startswith("exported_")
        }
    return found


def _increments(counts: list[tuple[int, float]]) -> list[int]:
    """The point of each. A counter cannot really gain more than a hundred in a step."""
    return [point for (_, old), (point, new) in pairwise(counts) for _ in range(min(int(new - old), 100))]


def _batches(pods: Iterable[str]) -> Iterator[list[str]]:
    batch, characters = list[str](), 0
    for pod in pods:
        if len(batch) == _PODS_PER_QUERY or (characters := characters + len(_any_of([pod])) - 1) > _CHARACTERS_OF_NAMES:
            yield batch
            batch, characters = [], len(_any_of([pod]))
        batch.append(pod)
    if batch:
        yield batch


def _any_of(pods: Iterable[str]) -> str:
    return json.dumps(
        "|".join("".join(each if each.isalnum() or each == "-" else f"\\{each}" for each in pod) for pod in pods)
    )
