"""One container before and after a rollout."""

import statistics
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from qosgate.usage.history import Run
from qosgate.usage.sizing import Severity, severity_of, throttle_ratio
from qosgate.usage.window import Window

DAY = 86_400
CLEARLY = 1.5
QUOTA_ROUNDING = 0.01  # The kernel's quota is rounded up to a hundredth of a core.
_SHORTEST_SECONDS = 3600  # Or one restart in the first minutes would count as hundreds a day.
_MANY_POINTS = 0.05


class Trouble(IntEnum):
    """The gravest is the highest."""

    THROTTLING = 1
    RESTARTS = 2
    OOM_KILLS = 3


class Worsening(NamedTuple):
    trouble: Trouble
    amount: float
    words: str


@dataclass(frozen=True)
class Side:
    has_limit: bool
    throttle_ratio: float | None
    restarts: int | None
    oom_kills: int | None
    seconds: int

    @property
    def severity(self) -> Severity | None:
        return severity_of(self.throttle_ratio)

    def per_day(self, events: int | None) -> float:
        return (events or 0) * DAY / max(self.seconds, _SHORTEST_SECONDS)


def unmeasured(*, has_limit: bool) -> Side:
    """The time before a container's first data, or after its last."""
    return Side(has_limit, throttle_ratio=None, restarts=None, oom_kills=None, seconds=0)


@dataclass(frozen=True)
class Comparison:
    at: datetime
    before: Side
    after: Side
    was_raised: bool = False
    """Whether `at` is when its limit was raised."""
    freed_pods: int = 0
    """Where only some of its pods run with no limit, how many. `at` is when the first began to."""

    @property
    def is_relief(self) -> bool:
        """Whether `at` is when its own limit went or was raised."""
        return self.was_raised or (self.before.has_limit and not self.after.has_limit and self.after.seconds > 0)

    @property
    def is_better(self) -> bool:
        if self.before.severity not in ("moderate", "severe") or not self.after.seconds:
            return False
        ratio = self.after.throttle_ratio
        return not self.after.has_limit or (ratio is not None and CLEARLY * ratio < (self.before.throttle_ratio or 0))

    def worse(self) -> list[Worsening]:
        """The gravest first."""
        before, after, found = self.before, self.after, []
        if not before.seconds:
            return []
        for trouble, name, old, new, fewest in (
            (Trouble.OOM_KILLS, "OOM kills", before.oom_kills, after.oom_kills, 1),
            (Trouble.RESTARTS, "Restarts", before.restarts, after.restarts, 2),
        ):
            if new and new >= fewest and after.per_day(new) > CLEARLY * before.per_day(old):
                earlier = "no known one" if old is None else f"{old:,}"
                words = f"{name} rose from {earlier} in {_duration(before)} to {new:,} in {_duration(after)}."
                found.append(Worsening(trouble, after.per_day(new) - before.per_day(old), words))
        old_ratio, new_ratio = before.throttle_ratio or 0, after.throttle_ratio or 0
        is_known = before.throttle_ratio is not None or not before.has_limit
        matters = after.severity != before.severity or new_ratio - old_ratio >= _MANY_POINTS
        if is_known and after.severity in ("moderate", "severe") and matters and new_ratio > CLEARLY * old_ratio:
            words = f"Throttling rose from {old_ratio:.1%} to {new_ratio:.1%}."
            found.append(Worsening(Trouble.THROTTLING, new_ratio - old_ratio, words))
        return found


def moment_freed(runs: Collection[Run]) -> int | None:
    """The last point at which it had a limit, if it has been seen to run without one since."""
    point = max((run.limited_until for run in runs if run.periods), default=None)
    has_run_free = point is not None and any(
        run.cpu_points and (run.cpu_points[-1] > point if run.periods else run.cpu_points[-1] >= point) for run in runs
    )
    return point if has_run_free else None


def around_own_limit(runs: Collection[Run], point: int, window: Window) -> Comparison:
    """Old and new pods overlap, so each one's troubles count by whether that pod had the limit."""

    def was_limited(run: Run, at: int) -> bool:
        return bool(run.periods) and at <= run.limited_until

    return _split(runs, point, window, was_limited, (throttle_ratio(runs), None), (True, False))


def around_first_freed(runs: Collection[Run], freed: Collection[Run], window: Window) -> Comparison:
    """For a rollout that has reached only some of its pods."""
    point = min(run.limited_until if run.periods else max(_first_point([run]) - 1, 0) for run in freed)
    return replace(around_moment(runs, point, window, has_limit=True), freed_pods=len(freed))


def around_raise(runs: Collection[Run], authors: float, window: Window) -> Comparison | None:
    """None unless the history shows it with its author's limit, and for some time since without."""
    point = max(
        (last for run in runs for cores, last in run.limits.items() if cores < authors + QUOTA_ROUNDING), default=None
    )
    if point is None or not any(at - window.stride >= point for run in runs for at, _ in run.throttling):
        return None
    return replace(around_moment(runs, point, window, has_limit=True), was_raised=True)


def around_moment(runs: Collection[Run], point: int, window: Window, *, has_limit: bool) -> Comparison:
    """For a container whose own limit has not gone. A stride that holds the moment counts for neither side."""
    if (first := _first_point(runs)) > point:
        since = Window(window.time_of(first - 1), window.end)
        after_only = unmeasured(has_limit=has_limit), whole_side(runs, since, has_limit=has_limit)
        return Comparison(window.time_of(point), *after_only)
    if (last := max((run.cpu_points[-1] for run in runs if run.cpu_points), default=0)) <= point < window.points - 1:
        until = Window(window.time_of(first - 1), window.time_of(last))
        before_only = whole_side(runs, until, has_limit=has_limit), unmeasured(has_limit=has_limit)
        return Comparison(window.time_of(point), *before_only)
    shares = [pair for run in runs for pair in run.throttling]
    sides = (
        [share for at, share in shares if at <= point],
        [share for at, share in shares if at - window.stride >= point],
    )
    # With no share at all it was idle throughout. Otherwise a side with none is too short to tell.
    idle = None if shares else throttle_ratio(runs)
    before, after = (statistics.fmean(each) if each else idle for each in sides)
    return _split(runs, point, window, lambda _, at: at <= point, (before, after), (has_limit, has_limit))


def whole_side(runs: Collection[Run], window: Window, *, has_limit: bool) -> Side:
    counted = [len(run.restarts) for run in runs if run.restarts is not None]
    kills = _kills(runs, sum(len(run.oom_kills) for run in runs))
    ratio = throttle_ratio(runs, has_limit=True) if has_limit else None
    return Side(has_limit, ratio, sum(counted) if counted else None, kills, window.seconds)


def _split(
    runs: Collection[Run],
    point: int,
    window: Window,
    is_before: Callable[[Run, int], bool],
    ratios: tuple[float | None, float | None],
    limits: tuple[bool, bool],
) -> Comparison:
    first, is_counted = _first_point(runs), any(run.restarts is not None for run in runs)
    sides = [
        Side(
            has_limit,
            ratio,
            sum(is_before(run, at) == side for run in runs for at in run.restarts or ()) if is_counted else None,
            _kills(runs, sum(is_before(run, at) == side for run in runs for at in run.oom_kills)),
            max(points, 0) * window.step,
        )
        for side, points, ratio, has_limit in zip(
            (True, False), (point - first + 1, window.points - 1 - point), ratios, limits, strict=True
        )
    ]
    return Comparison(window.time_of(point), sides[0], sides[1])


def _kills(runs: Collection[Run], seen: int) -> int | None:
    """None seen is no 0 where nothing counts restarts, nor where it is known to have been killed but not when."""
    is_counted = any(run.restarts is not None for run in runs)
    is_undated = any(run.was_oom_killed for run in runs) and not any(run.oom_kills for run in runs)
    return seen if seen or (is_counted and not is_undated) else None


def _first_point(runs: Collection[Run]) -> int:
    return min((run.cpu_points[0] for run in runs if run.cpu_points), default=0)


def _duration(side: Side) -> str:
    hours = side.seconds / 3600
    return f"{hours / 24:.1f} days" if hours >= 48 else f"{hours:.1f} hours"
