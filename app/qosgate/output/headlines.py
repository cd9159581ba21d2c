"""A report's summary in words, the same for its page and its text."""

from collections.abc import Iterator
from typing import NamedTuple

from qosgate.output import units
from qosgate.output.coverage import gaps
from qosgate.output.terminal import count
from qosgate.usage.report import Report, Row
from qosgate.usage.summary import Shift, Summary

FREES_NOTHING = (
    "Removing limits alone frees nothing, since nodes are filled by requests. What it buys is lower latency."
)
SAMPLE = "This is a sample. Its cluster is imagined, and its history is generated."

_NOTICEABLY = 1.2


class Headline(NamedTuple):
    figure: str
    words: str
    verdict: str = ""
    """Empty unless it is "better" or "worse"."""


def scope(report: Report) -> str:
    pods = sum(row.live.pods for row in report.scan.rows)
    namespaces = count(len(report.scan.namespaces), "namespace")
    what = f"{count(len(report.workloads), 'workload')} and {count(pods, 'pod')} in {namespaces}"
    if report.window is None:
        return f"{what}. There is no usage data. Pass --prometheus to add throttling, requests and savings."
    if report.earlier_window:
        return f"{what}. Before: {report.earlier_window}. After: {report.window}."
    if report.history and report.history.is_from_kubelets:
        return (
            f"{what}. The kubelets were read for only {units.duration(report.window.seconds)}, at "
            f"{report.window.start:%Y-%m-%d %H:%M} UTC. That is too short to suggest a request, and a busier hour may "
            "look worse. Pass --prometheus for a week of history."
        )
    if report.history and not report.history.runs:
        return f"{what}. Nothing was measured from {report.window}."
    return f"{what}. Measured for {units.duration(report.window.seconds)}, from {report.window}."


def missed_nodes(report: Report) -> list[str]:
    return list(gaps(report.history)) if report.history else []


def headlines(summary: Summary) -> Iterator[Headline]:
    if rollout := summary.rollout:
        yield _shift(rollout.severe, "containers are severely throttled")
        yield _shift(rollout.limits, "containers have a CPU limit")
        if summary.raised_by_policy:
            yield Headline(f"{summary.raised_by_policy:,}", "of those have it raised, or will with their next pods")
        if rollout.restarts:
            yield _shift(rollout.restarts, "restarts a day", _NOTICEABLY)
        else:
            yield Headline(units.NO_DATA, "on restarts, which takes kube-state-metrics")
        yield _shift(rollout.oom_kills, "OOM kills a day", _NOTICEABLY)
        return
    if summary.severe is not None:
        freed = f", and the plan would free {summary.severe_freed_by_plan:,}" if summary.severe else ""
        verb = "is" if summary.severe == 1 else "are"
        yield Headline(count(summary.severe, "container"), f"{verb} severely throttled by a CPU limit{freed}")
    yield Headline(
        f"{summary.freed_by_policy:,} of {summary.limited:,}", "containers with a CPU limit can lose it today"
    )
    if summary.raised_by_policy:
        yield Headline(f"{summary.raised_by_policy:,} of {summary.limited:,}", "can have it raised instead")
    if summary.freed_by_plan > summary.freed_by_policy:
        yield Headline(
            f"{summary.freed_by_plan:,} of {summary.limited:,}", "can lose it after the edits of qosgate plan"
        )


def when(summary: Summary) -> str:
    if (rollout := summary.rollout) is None:
        return ""
    first, last = f"{rollout.first:%Y-%m-%d %H:%M}", f"{rollout.last:%Y-%m-%d %H:%M}"
    moments = f"at {first}" if first == last else f"between {first} and {last}"
    more = f" The edits of qosgate plan would free {summary.freed_by_plan:,} more." if summary.freed_by_plan else ""
    return f"Each container is compared across the moment that its limit went or was raised, {moments} UTC.{more}"


def suffering(row: Row) -> str:
    each = row.container
    return f"{units.throttling_now(each)} throttled, using {units.whole_cores(each.measured.cores_in_all)} cores"


def right_sizing(report: Report, summary: Summary) -> Iterator[str]:
    totals, price = report.capacity, report.settings.price
    if (cores := totals.cores_freed) is None:
        return
    left_out = ""
    if summary.without_suggestion:
        left_out = f" That leaves out {count(summary.without_suggestion, 'container')} with no suggestion."
    if cores < 0:
        yield f"The suggested requests add up to {units.whole_cores(-cores)} cores more than today's.{left_out}"
        return
    money = ""
    if price and (saving := report.monthly_saving_at_most):
        money = f", which is at most {saving:,.0f} {price.currency} a month at {price.amount:g} {price.currency} a core"
    yield f"The suggested requests would free {units.whole_cores(cores)} cores{money}.{left_out}"
    if freed := sum(pool.nodes_freed for pool in totals.pools):
        now, nodes = sum(pool.nodes_needed for pool in totals.pools), sum(pool.nodes for pool in totals.pools)
        yield (
            f"That is {count(freed, 'node')}: today's requests fill {now:,} of the {nodes:,}, "
            f"and the suggested ones would fill {now - freed:,}."
        )


def _shift(shift: Shift, words: str, margin: float = 1) -> Headline:
    before, after = (f"{each:,.1f}".removesuffix(".0") if each < 10 else f"{each:,.0f}" for each in shift)
    if before == after or max(shift) <= margin * min(shift):
        return Headline(f"{before} → {after}", words)
    return Headline(f"{before} → {after}", words, "worse" if shift.after > shift.before else "better")
