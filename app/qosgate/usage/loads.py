"""Each container's present load: how throttled it is and how much it uses, over all the pods of its workload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qosgate.usage.history import History, Run
from qosgate.usage.pods import CpuSize, Pods, PodSummary, WorkloadKey
from qosgate.usage.sizing import Severity, severity_of, throttle_ratio


class PodLoad(NamedTuple):
    """Of the container in one pod. None is "no data", which is not zero."""

    name: str
    pod: PodSummary
    size: CpuSize
    cores: float | None
    throttled: float | None

    @property
    def beyond_request(self) -> float:
        return (self.cores or 0) - (self.size.request or 0)


@dataclass(frozen=True, slots=True)
class Load:
    namespace: str
    workload: WorkloadKey
    container: str
    pods: list[PodLoad]
    throttled: float | None
    """The share of periods, in the pods that have a limit."""
    throttled_since_start: float | None
    is_stale: bool

    @property
    def kind_and_name(self) -> str:
        return "/".join(self.workload)

    @property
    def worst(self) -> PodLoad:
        return max(self.pods, key=lambda each: (bool(each.size.limit), each.throttled or 0, each.cores or 0))

    @property
    def has_limit(self) -> bool:
        return any(each.size.limit for each in self.pods)

    @property
    def severity(self) -> Severity | None:
        return severity_of(self.throttled)

    @property
    def is_throttled(self) -> bool:
        return self.severity in ("moderate", "severe")

    @property
    def throttled_cores(self) -> float:
        """Its use, times the share of it that meets the limit: a measure of how much work is held up."""
        return sum((each.cores or 0) * (each.throttled or 0) for each in self.pods)


def loads_of(pods: Pods, history: History) -> Iterator[Load]:
    for namespace, there in pods.items():
        members: dict[tuple[WorkloadKey, str], dict[str, PodSummary]] = defaultdict(dict)
        for name, pod in there.running.items():
            for container, size in pod.containers.items():
                if pod.node and (not size.is_brief or name in history.of(namespace, pod.workload, container)):
                    members[pod.workload, container][name] = pod
        for (workload, container), running in members.items():
            yield _load(namespace, workload, container, running, history.of(namespace, workload, container))


def _load(
    namespace: str, workload: WorkloadKey, container: str, running: Mapping[str, PodSummary], runs: Mapping[str, Run]
) -> Load:
    def has_limit(name: str) -> bool:
        # A series does not prove a limit. But of a pod that came after the list, its periods are all there is to go by.
        return bool(running[name].containers[container].limit if name in running else runs[name].periods)

    pods = []
    for name, pod in running.items():
        run, size = runs.get(name, Run()), pod.containers[container]
        throttled = throttle_ratio([run], has_limit=True) if size.limit else None
        pods.append(PodLoad(name, pod, size, run.cpu_now, throttled))
    limited = [run for name, run in runs.items() if has_limit(name)]
    lives = [Run(periods=run.periods_now, throttled_periods=run.throttled_periods_now) for run in limited]
    now, since_start = (throttle_ratio(each, has_limit=True) for each in (limited, lives))
    return Load(namespace, workload, container, pods, now, since_start, any(run.is_stale for run in runs.values()))
