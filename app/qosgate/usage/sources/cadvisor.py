"""Reads the few counters that matter out of a kubelet's page of cAdvisor metrics, which runs to megabytes."""

import re
from collections.abc import AsyncIterable, Container
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from qosgate.usage.sources import CPU_METRIC, MEMORY_METRIC, PERIODS_METRIC, THROTTLED_METRIC

ContainerKey = tuple[str, str, str]
"""Namespace, pod and container."""

_MOST_BYTES = 256 << 20
_LONGEST_LINE = 1 << 20
_FIELDS = {
    CPU_METRIC: "cpu_seconds",
    PERIODS_METRIC: "periods",
    THROTTLED_METRIC: "throttled_periods",
    MEMORY_METRIC: "memory",
    "container_start_time_seconds": "started",
}
# The parser takes 30 µs a line, so it gets none of another metric, nor of a pod's own cgroup or its pause container.
_WANTED_LINE = re.compile(rf'\n(?:{"|".join(_FIELDS)})\{{(?!container="(?:POD)?")[^\n]*'.encode())


@dataclass(slots=True)
class Counters:
    """One container's, since it started. None where the page has no such series."""

    cgroup: str
    time: float
    """When cAdvisor read them, by the node's clock. It does so only every 10 to 30 s."""
    started: float | None = None
    cpu_seconds: float | None = None
    periods: float | None = None
    throttled_periods: float | None = None
    memory: float | None = None


async def read_counters(
    page: AsyncIterable[bytes], namespaces: Container[str], now: float
) -> dict[ContainerKey, Counters]:
    """`now` is for samples that carry no time. Raises `ValueError`."""
    lines, rest, size = [], b"\n", 0
    async for chunk in page:
        text, size = rest + chunk, size + len(chunk)
        end = text.rfind(b"\n")
        lines += _WANTED_LINE.findall(text, 0, end)
        rest = text[end:]
        if size > _MOST_BYTES or len(rest) > _LONGEST_LINE:
            raise ValueError("it is too long")
    lines += _WANTED_LINE.findall(rest)
    if not lines:
        raise ValueError("it has no counter of any container")
    by_cgroup: dict[tuple[ContainerKey, str], Counters] = {}
    for family in text_string_to_metric_families(b"".join(lines).decode()):
        for name, labels, value, time, *_ in family.samples:
            key = labels.get("namespace", ""), labels.get("pod", ""), labels.get("container", "")
            if key[0] in namespaces and key[2] not in ("", "POD"):
                cgroup = labels.get("name") or labels.get("id", "")
                counters = by_cgroup.setdefault((key, cgroup), Counters(cgroup, now))
                setattr(counters, _FIELDS[name], value)
                if time and name == CPU_METRIC:
                    counters.time = float(time)
    # A container that has ended is listed for a while beside the one that took its place.
    oldest_first = sorted(by_cgroup.items(), key=lambda each: (each[1].started or 0, each[1].time))
    return {key: counters for (key, _), counters in oldest_first}
