"""A scan of a live cluster, as text and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from qosgate.formats.text import printable
from qosgate.kube.qos import QosClass
from qosgate.output.check import summary, workload_json
from qosgate.output.terminal import bold, count, finding_line, qos_change, table, table_with_findings
from qosgate.preview.scan import ClusterScan, Difference, ScannedWorkload

_RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")


def scan_text(scan: ClusterScan, kubectl: Sequence[str]) -> list[str]:
    """`kubectl` is the start of a command that reaches the same cluster."""
    rows = scan.rows
    if not rows:
        return ["There are no running pods."]
    cells = [
        ((each.workload, row.pods, qos_change(each), each.decision.mode, each.outcome or "ok"), each)
        for row in rows
        for each in [row.preview]
    ]
    lines = [*table_with_findings(("WORKLOAD", "PODS", "QOS", "MODE", "RESULT"), cells), "", *_namespaces(scan)]
    if scan.remedies:
        remedies = [(limits, words) for words, limits in scan.remedies.most_common()]
        lines += ["", *table(("MORE LIMITS", "WOULD GO IF YOU"), remedies)]
    waiting = [row for row in rows if row.unpatched]
    for title, group in (
        (
            "These are enforced but have unpatched pods. Restart them to patch them:",
            [row for row in waiting if _enforced(row)],
        ),
        (
            "These have unpatched pods. Restart them once they are enforced:",
            [row for row in waiting if not _enforced(row)],
        ),
        (
            "These have patched pods. After a rollback, restart them to restore their limits:",
            [row for row in rows if row.patched],
        ),
    ):
        if group:
            lines += ["", bold(title), *(f"  {printable(_restart(row, kubectl))}" for row in group)]
    return [*lines, "", summary([row.preview for row in rows])]


def comparison_text(scan: ClusterScan) -> list[str]:
    lines, rows = [], scan.rows
    for row in rows:
        if (difference := row.difference) is not None:
            old, new = difference.modes
            mode = f"mode {old} -> {new}" if old != new else f"mode {new}"
            lines.append(bold(f"{row.preview.workload} ({count(row.pods, 'pod')}, {mode})"))
            lines += [finding_line(each, "  - ") for each in difference.lost]
            lines += [finding_line(each, "  + ") for each in difference.gained]
    affected = sum(row.difference is not None for row in rows)
    return [*lines, f"The other policy affects {affected:,} of {count(len(rows), 'workload')}."]


def scan_json(scan: ClusterScan, kubectl: Sequence[str]) -> dict[str, Any]:
    blockers = scan.blockers()
    return {
        "version": 1,
        "workloads": [
            workload_json(row.preview)
            | {"pods": row.pods, "patchedPods": row.patched, "unpatchedPods": row.unpatched}
            | {"restart": _restart(row, kubectl) if row.preview.workload.kind in _RESTARTABLE else None}
            | ({"difference": _difference_json(row.difference)} if scan.against else {})
            for row in scan.rows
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
            for name, totals in sorted(scan.namespaces.items())
        ],
        "releases": [{"change": words, "limits": limits} for words, limits in scan.remedies.most_common()],
    }


def _difference_json(difference: Difference | None) -> dict[str, Any] | None:
    if difference is None:
        return None
    lost, gained = ([each.as_json() for each in findings] for findings in (difference.lost, difference.gained))
    return {"modes": difference.modes, "allowed": difference.allowed, "lost": lost, "gained": gained}


def _namespaces(scan: ClusterScan) -> list[str]:
    def classes(before: Counter[str], after: Counter[str]) -> list[str]:
        return [f"{before[qos]}" + (f" -> {after[qos]}" * (before[qos] != after[qos])) for qos in get_args(QosClass)]

    def state(name: str) -> str:
        causes = [f"{cause} ({count(number, 'workload')})" for cause, number in sorted(blockers[name].items())]
        if name in scan.policy.excluded_namespaces:
            return "excluded"
        return f"blocked by {', '.join(causes)}" if causes else "ready"

    blockers, everywhere = scan.blockers(), scan.namespaces.values()
    rows = [
        (name, *classes(each.qos_before, each.qos_after), each.limits_removed, each.limits_kept, state(name))
        for name, each in sorted(scan.namespaces.items())
    ]
    if len(rows) > 1:
        before, after = (
            sum((getattr(each, key) for each in everywhere), Counter[str]()) for key in ("qos_before", "qos_after")
        )
        limits = sum(each.limits_removed for each in everywhere), sum(each.limits_kept for each in everywhere)
        rows.append(("(all)", *classes(before, after), *limits, ""))
    return table(("NAMESPACE", "GUARANTEED", "BURSTABLE", "BESTEFFORT", "LIMITS GO", "STAY", "STATE"), rows)


def _enforced(row: ScannedWorkload) -> bool:
    return row.preview.decision.mode == "enforce"


def _restart(row: ScannedWorkload, kubectl: Sequence[str]) -> str:
    workload = row.preview.workload
    if workload.kind not in _RESTARTABLE:
        return f"# {workload} has no rolling restart, so this applies to its next pods."
    return shlex.join(
        [*kubectl, "-n", workload.namespace, "rollout", "restart", f"{workload.kind.lower()}/{workload.name}"]
    )
