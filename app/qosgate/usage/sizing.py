"""What one container's history says: how throttled it is, and what it should request."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import Literal

from qosgate.usage.history import LOW_THROTTLING, Run

SEVERE_THROTTLING = 0.1

_FAR_BELOW = 2
_SMALLEST_CPU = 0.01
_MIB = 1 << 20

Severity = Literal["low", "moderate", "severe"]


@dataclass(frozen=True)
class Sizing:
    cpu_headroom: float
    memory_headroom: float
    least_history: timedelta


@dataclass(frozen=True)
class Declared:
    """In cores and bytes."""

    cpu_request: float | None
    cpu_limit: float | None
    memory_request: float | None
    memory_limit: float | None


@dataclass(frozen=True)
class Measured:
    throttle_ratio: float | None
    cpu_mean: float | None
    cpu_p95: float | None
    memory_peak: float | None
    oom_killed: bool
    seconds: int
    """How much of the window has data."""

    @property
    def severity(self) -> Severity | None:
        if self.throttle_ratio is None:
            return None
        if self.throttle_ratio > SEVERE_THROTTLING:
            return "severe"
        return "low" if self.throttle_ratio < LOW_THROTTLING else "moderate"


@dataclass(frozen=True)
class Recommendation:
    cpu: float | None = None
    memory: float | None = None
    advice: str = ""


def measure(runs: Collection[Run], step: int, *, oom_killed: bool = False) -> Measured:
    """Over all the workload's pods, earlier ones included, with each moment of each pod counting the same."""
    cores = list(chain.from_iterable(run.cpu for run in runs))
    return Measured(
        _throttle_ratio(runs),
        statistics.fmean(cores) if cores else None,
        percentile_95(cores),
        max((run.memory_peak for run in runs if run.memory_peak is not None), default=None),
        oom_killed or any(run.oom_kills for run in runs),
        len(set(chain.from_iterable(run.cpu_points for run in runs))) * step,
    )


def recommend(
    declared: Declared, runs: Collection[Run], measured: Measured, step: int, sizing: Sizing
) -> Recommendation:
    if measured.severity in ("moderate", "severe") and declared.cpu_limit:
        return Recommendation(advice="The limit holds its usage down. Remove the limit, then measure again.")
    basis = measured
    if not declared.cpu_limit and (throttled := [run.limited_until for run in runs if run.was_throttled]):
        # Only since the limit went. Leaving out just the throttled pods would size for the idle ones.
        basis = measure([run.after(max(throttled)) for run in runs], step)
    may_be_throttled = declared.cpu_limit and measured.throttle_ratio is None
    if basis.cpu_p95 is None or may_be_throttled or basis.seconds < sizing.least_history.total_seconds():
        return Recommendation(advice="There is not enough data.")
    cpu = max(_round_up(basis.cpu_p95 * (1 + sizing.cpu_headroom) * 1000) / 1000, _SMALLEST_CPU)
    if measured.oom_killed:
        return Recommendation(cpu, advice="It was OOM-killed, so it needs more memory than its peak shows.")
    if measured.memory_peak is None:
        return Recommendation(cpu, advice="There is not enough data on memory.")
    memory = max(_round_up(measured.memory_peak * (1 + sizing.memory_headroom) / _MIB), 1) * _MIB
    above = [
        name
        for name, value, limit in (("CPU", cpu, declared.cpu_limit), ("memory", memory, declared.memory_limit))
        if limit and value > limit
    ]
    return Recommendation(cpu, memory, f"This is above its {' and '.join(above)} limit." if above else "")


def warnings_about(declared: Declared | None, measured: Measured) -> list[str]:
    found = []
    if measured.severity == "severe" and measured.oom_killed:
        found.append("It is throttled and was OOM-killed. A garbage collector that lacks CPU looks like a leak.")
    if declared is None:
        return found
    if (measured.cpu_p95 or 0) > max(_FAR_BELOW * (declared.cpu_request or 0), _SMALLEST_CPU):
        found.append("Its CPU request is far below its usage, and only the request protects it on a busy node.")
    if (measured.memory_peak or 0) > _FAR_BELOW * (declared.memory_request or 0):
        found.append("Its memory request is far below its peak, so it is among the first to be evicted.")
    return found


def percentile_95(values: Sequence[float]) -> float | None:
    """By nearest rank, so it is a value that was seen."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1] if values else None


def _throttle_ratio(runs: Iterable[Run]) -> float | None:
    pairs = [(run.throttled_periods, run.periods) for run in runs if run.periods and run.throttled_periods is not None]
    return min(sum(part for part, _ in pairs) / sum(whole for _, whole in pairs), 1) if pairs else None


def _round_up(value: float) -> int:
    return math.ceil(round(value, 4))  # A rate of 0.2 arrives as 0.20000000000000004.
