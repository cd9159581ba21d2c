"""What a report comes to: the figures that its page and its text lead with."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from qosgate.preview.plan import plan_namespaces
from qosgate.usage.comparison import Comparison, Stage, whole_stage
from qosgate.usage.history import History
from qosgate.usage.report import Report, Row
from qosgate.usage.sizing import severity_of


class Shift(NamedTuple):
    """One figure before and after a rollout. Less is better."""

    before: float
    after: float


@dataclass(frozen=True)
class RolloutSummary:
    first: datetime
    last: datetime
    severe: Shift
    limits: Shift
    restarts: Shift | None
    """A day, as are the OOM kills. None without kube-state-metrics."""
    oom_kills: Shift
    better: list[Row]
    worse: list[tuple[Row, str]]


@dataclass(frozen=True)
class Summary:
    """Everything is counted in containers of workloads, however many pods each has."""

    rollout: RolloutSummary | None
    limited: int
    severe: int | None
    """None where no limited container has data."""
    suffering: list[Row]
    freed_by_policy: int
    raised_by_policy: int
    """Be it already, or once the policy is enforced."""
    freed_by_plan: int
    """With the policy's, once `plan`'s edits are made."""
    severe_freed_by_plan: int
    without_suggestion: int
    severe_over_time: list[tuple[datetime, int]]


def summarise(report: Report, rows: Sequence[Row]) -> Summary:
    """`rows` are the report's, worst first."""
    limited = [row for row in rows if row.container.declared.cpu_limit]
    severe = [row for row in limited if row.container.severity_now == "severe"]
    free = {
        (row.live.workload.namespace, row.name, block.name)
        for plan in plan_namespaces(report.scan)
        for row, decision in plan.outcomes
        for block in decision.after
        if not block.limits.get("cpu")
    }

    def count_freed(among: Sequence[Row]) -> int:
        return sum((row.workload.namespace, row.workload.kind_and_name, row.container.name) in free for row in among)

    rollout = _rollout(report.history, rows) if report.history else None
    has_data = any(row.container.measured.throttle_ratio is not None for row in limited)
    return Summary(
        rollout,
        len(limited),
        len(severe) if has_data or rollout else None,
        [row for row in limited if row.container.severity_now in ("moderate", "severe")],
        sum(row.container.fate == "removed" for row in limited),
        sum(row.container.fate == "raised" for row in limited),
        count_freed(limited),
        count_freed(severe),
        sum(row.container.recommended.cpu is None for row in rows),
        _severe_over_time(report.history, rows) if report.history else [],
    )


def _rollout(history: History, rows: Sequence[Row]) -> RolloutSummary | None:
    compared = [(row, each) for row in rows if (each := row.container.comparison)]
    moments = [each.at for row, each in compared if row.container.before or each.is_relief]
    if not moments:
        return None
    # A namespace that has not gone yet counts the same on both sides.
    unchanged = [
        whole_stage(each.runs.values(), history.measured, has_limit=bool(each.declared.cpu_limit))
        for each in (row.container for row in rows if not row.container.comparison)
    ]
    sides = [each.before for _, each in compared] + unchanged, [each.after for _, each in compared] + unchanged

    def shift(figure: Callable[[Stage], float]) -> Shift:
        return Shift(*(sum(map(figure, side)) for side in sides))

    return RolloutSummary(
        min(moments),
        max(moments),
        shift(lambda stage: stage.severity == "severe"),
        shift(lambda stage: stage.has_limit),
        shift(lambda stage: stage.per_day(stage.restarts))
        if any(each.restarts is not None for each in sides[1])
        else None,
        shift(lambda stage: stage.per_day(stage.oom_kills)),
        [row for row, each in compared if each.is_better and _was_relieved(row, each)],
        [(row, " ".join(each.worse())) for row, each in compared if any(each.worse())],
    )


def _was_relieved(row: Row, comparison: Comparison) -> bool:
    """Under --compare-to, the user has said when a raised limit was raised."""
    return (
        comparison.was_raised
        or not comparison.after.has_limit
        or (row.container.is_raised and row.container.before is not None)
    )


def _severe_over_time(history: History, rows: Sequence[Row]) -> list[tuple[datetime, int]]:
    window, measured, severe = history.window, history.measured, Counter[int]()
    for row in rows:
        shares = defaultdict(list)
        for run in row.container.runs.values():
            for point, share in run.throttling:
                shares[point].append(share)
        severe.update({point: int(severity_of(statistics.fmean(each)) == "severe") for point, each in shares.items()})
    points = range((window.points - 1) % window.stride, window.points, window.stride) if severe else ()
    return [
        (time, severe[point]) for point in points if measured.start < (time := window.time_of(point)) <= measured.end
    ]
