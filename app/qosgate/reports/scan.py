"""A survey of a live cluster, as text and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from qosgate.plaintext import printable
from qosgate.pods.qos import QosClass
from qosgate.policy.survey import Row, Survey
from qosgate.reports.check import summary, workload_json
from qosgate.reports.terminal import bold, count, finding_line, qos_change, table, table_with_findings

_RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")


def scan_text(survey: Survey, kubectl: Sequence[str]) -> list[str]:
    """`kubectl` is the start of a command that reaches the same cluster."""
    rows = survey.rows
    if not rows:
        return ["No running pods found."]
    cells = [
        ((each.workload, row.pods, qos_change(each), each.decision.mode, each.outcome or "ok"), each)
        for row in rows
        for each in [row.preview]
    ]
    lines = [*table_with_findings(("WORKLOAD", "PODS", "QOS", "MODE", "RESULT"), cells), "", *_namespaces(survey)]
    if survey.releases:
        releases = [(limits, words) for words, limits in survey.releases.most_common()]
        lines += ["", *table(("MORE LIMITS", "WOULD GO IF YOU"), releases)]
    waiting = [row for row in rows if row.unpatched]
    for title, group in (
        ("Running unpatched under enforce. A restart patches them:", [row for row in waiting if _enforced(row)]),
        ("Running unpatched. Restart them once they are enforced:", [row for row in waiting if not _enforced(row)]),
        ("Running patched. After a rollback, a restart restores them:", [row for row in rows if row.patched]),
    ):
        if group:
            lines += ["", bold(title), *(f"  {printable(_restart(row, kubectl))}" for row in group)]
    return [*lines, "", summary([row.preview for row in rows])]


def comparison_text(survey: Survey) -> list[str]:
    lines, rows = [], survey.rows
    for row in rows:
        if (difference := row.difference) is not None:
            old, new = difference.modes
            mode = f"mode {old} -> {new}" if old != new else f"mode {new}"
            lines.append(bold(f"{row.preview.workload} ({count(row.pods, 'pod')}, {mode})"))
            lines += [finding_line(each, "  - ") for each in difference.lost]
            lines += [finding_line(each, "  + ") for each in difference.gained]
    affected = sum(row.difference is not None for row in rows)
    return [*lines, f"The other policy affects {affected:,} of {count(len(rows), 'workload')}."]


def scan_json(survey: Survey, kubectl: Sequence[str]) -> dict[str, Any]:
    blockers = survey.blockers()
    return {
        "version": 1,
        "workloads": [
            workload_json(row.preview)
            | {"pods": row.pods, "patchedPods": row.patched, "unpatchedPods": row.unpatched}
            | {"restart": _restart(row, kubectl) if row.preview.workload.kind in _RESTARTABLE else None}
            | ({"difference": row.difference} if survey.against else {})
            for row in survey.rows
        ],
        "unread": [],
        "namespaces": [
            {
                "name": name,
                "workloads": totals.workloads,
                "qosBefore": totals.qos_before,
                "qosAfter": totals.qos_after,
                "limitsRemoved": totals.limits_removed,
                "limitsKept": totals.limits_kept,
                "ready": not blockers[name],
                "blockedBy": blockers[name],
            }
            for name, totals in sorted(survey.namespaces.items())
        ],
        "releases": [{"change": words, "limits": limits} for words, limits in survey.releases.most_common()],
    }


def _namespaces(survey: Survey) -> list[str]:
    def classes(before: Counter[str], after: Counter[str]) -> list[str]:
        return [f"{before[qos]}" + (f" -> {after[qos]}" * (before[qos] != after[qos])) for qos in get_args(QosClass)]

    def state(name: str) -> str:
        causes = [f"{cause} ({count(number, 'workload')})" for cause, number in sorted(blockers[name].items())]
        if name in survey.policy.excluded_namespaces:
            return "excluded"
        return f"blocked by {', '.join(causes)}" if causes else "ready"

    blockers, everywhere = survey.blockers(), survey.namespaces.values()
    rows = [
        (name, *classes(each.qos_before, each.qos_after), each.limits_removed, each.limits_kept, state(name))
        for name, each in sorted(survey.namespaces.items())
    ]
    if len(rows) > 1:
        before, after = (
            sum((getattr(each, key) for each in everywhere), Counter[str]()) for key in ("qos_before", "qos_after")
        )
        limits = sum(each.limits_removed for each in everywhere), sum(each.limits_kept for each in everywhere)
        rows.append(("(all)", *classes(before, after), *limits, ""))
    return table(("NAMESPACE", "GUARANTEED", "BURSTABLE", "BESTEFFORT", "LIMITS GO", "STAY", "STATE"), rows)


def _enforced(row: Row) -> bool:
    return row.preview.decision.mode == "enforce"


def _restart(row: Row, kubectl: Sequence[str]) -> str:
    workload = row.preview.workload
    if workload.kind not in _RESTARTABLE:
        return f"# {workload}: has no rolling restart; this applies to its next pods"
    return shlex.join(
        [*kubectl, "-n", workload.namespace, "rollout", "restart", f"{workload.kind.lower()}/{workload.name}"]
    )
