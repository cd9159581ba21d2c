"""What a report comes to: the figures that its page and its text lead with. Each is a count of the rows beneath it."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from qosgate.preview.plan import plan_namespaces
from qosgate.preview.relief import Throttling
from qosgate.preview.scan import LimitCount
from qosgate.usage.before_and_after import RolloutSummary, rollout_summary
from qosgate.usage.history import History
from qosgate.usage.report import Report, Row
from qosgate.usage.sizing import severity_of


@dataclass(frozen=True)
class Summary:
    """Limits are counted as `scan` counts them. All else is in containers of workloads, however many pods each has."""

    rollout: RolloutSummary | None
    limits: LimitCount
    freed_by_edits: int
    """The further limits that go or rise once `plan`'s edits are made."""
    severe: int | None
    """None where no limited container has data."""
    unmeasured: int
    """The limited containers that have none."""
    severe_relieved: int
    """By enforcing, with those edits."""
    suffering: list[Row]
    without_suggestion: int
    severe_over_time: list[tuple[datetime, int]]

    @property
    def remaining(self) -> int:
        """The limits that are still there."""
        return self.limits.total - self.limits.gone

    @property
    def to_do(self) -> int:
        return self.limits.would_go + self.limits.would_rise + self.freed_by_edits

    @property
    def leads_with_rollout(self) -> bool:
        """Only once most of what can be done has been."""
        return self.rollout is not None and self.rollout.relieved_limits >= self.to_do


def summarise(report: Report, rows: Sequence[Row]) -> Summary:
    """`rows` are the report's, worst first."""
    limited = [row for row in rows if row.container.declared.cpu_limit]
    measured = [row for row in limited if row.container.throttle_ratio_now is not None]
    severe = [row for row in measured if row.container.severity_now == "severe"]
    awaiting: Throttling = {
        (row.workload.namespace, row.workload.kind_and_name, row.container.name): 1
        for row in severe
        if not row.container.is_raised
    }
    plans, limits = plan_namespaces(report.scan), sum((row.limits for row in report.scan.rows), LimitCount())
    histories = [each for each in (report.earlier_history, report.history) if each]
    return Summary(
        rollout_summary(rows, limits.total - limits.gone),
        limits,
        sum(each.freed_by_edits for each in plans),
        len(severe) if measured else None,
        len(limited) - len(measured),
        sum(each.relief(awaiting, after_edits=True).containers for each in plans),
        [row for row in measured if row.container.severity_now != "low"],
        sum(row.container.recommended.cpu is None for row in rows),
        _severe_over_time(histories, rows),
    )


def _severe_over_time(histories: Sequence[History], rows: Sequence[Row]) -> list[tuple[datetime, int]]:
    """Empty where nothing was ever counted, which is not the same as nothing throttled."""
    bars, has_data = [], False
    for history in histories:
        window, measured, severe = history.window, history.measured, Counter[int]()
        for row in rows:
            shares, workload = defaultdict(list), row.workload
            for run in history.of(workload.namespace, (workload.kind, workload.name), row.container.name).values():
                for point, share in run.throttling:
                    shares[point].append(share)
            severe.update({at: int(severity_of(statistics.fmean(each)) == "severe") for at, each in shares.items()})
        has_data |= bool(severe)
        for point in range((window.points - 1) % window.stride, window.points, window.stride):
            if measured.start < window.time_of(point) <= measured.end:
                bars.append((window.time_of(point), severe[point]))
    return bars if has_data else []
