"""What one container's history says: how throttled it is, and how much it uses."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import Literal

from qosgate.usage.history import LOW_THROTTLING, Run

SEVERE_THROTTLING = 0.1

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
    cores_in_all: float
    """What all its pods use together, on average over the time from its first data to its last."""

    @property
    def severity(self) -> Severity | None:
        return severity_of(self.throttle_ratio)


def severity_of(ratio: float | None) -> Severity | None:
    if ratio is None:
        return None
    if ratio > SEVERE_THROTTLING:
        return "severe"
    return "low" if ratio < LOW_THROTTLING else "moderate"


def measure(runs: Collection[Run], step: int, *, oom_killed: bool = False, has_limit: bool = False) -> Measured:
    """Over all the workload's pods, earlier ones included, with each moment of each pod counting the same."""
    cores = list(chain.from_iterable(run.cpu for run in runs))
    presence: dict[int, float] = {}
    for run in sorted(runs, key=lambda run: run.presence(step)):
        presence |= dict.fromkeys(run.cpu_points, run.presence(step))
    used = sum(sum(run.cpu) * run.presence(step) for run in runs)
    return Measured(
        throttle_ratio(runs, has_limit=has_limit),
        statistics.fmean(cores) if cores else None,
        percentile_95(cores),
        max((run.memory_peak for run in runs if run.memory_peak is not None), default=None),
        oom_killed or any(run.was_oom_killed for run in runs),
        round(sum(presence.values()) * step),
        used / (max(presence) - min(presence) + 1) if presence else 0,
    )


def percentile_95(values: Sequence[float]) -> float | None:
    """By nearest rank, so it is a value that was seen."""
    return sorted(values)[math.ceil(0.95 * len(values)) - 1] if values else None


def throttle_ratio(runs: Iterable[Run], *, has_limit: bool = False) -> float | None:
    """The kernel counts no period while a container is idle, nor while it has no limit. Only the first is a 0."""
    pairs = [
        (run.throttled_periods, run.periods)
        for run in runs
        if run.periods is not None and run.throttled_periods is not None
    ]
    if periods := sum(whole for _, whole in pairs):
        return min(sum(part for part, _ in pairs) / periods, 1)
    return 0 if pairs and has_limit else None
