"""What enforcing would do to a set of files, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qosgate.manifests.sources import Unread
from qosgate.plaintext import printable
from qosgate.policy.preview import GRAVEST_FIRST, Preview
from qosgate.reports.terminal import count, qos_change, table_with_findings


def check_text(previews: Sequence[Preview], unread: Sequence[Unread]) -> list[str]:
    rows = [
        ((f"{each.workload.file}:{each.workload.line}", each.workload, qos_change(each), each.outcome or "ok"), each)
        for each in previews
    ]
    lines = [*table_with_findings(("FILE", "WORKLOAD", "QOS", "RESULT"), rows), ""] if rows else []
    lines += map(unread_line, unread)
    return [*lines, summary(previews) + (f" {count(len(unread), 'input')} could not be read." if unread else "")]


def unread_line(unread: Unread) -> str:
    return printable(f"unread  {unread.file}{f':{unread.line}' if unread.line else ''}: {unread.message}")


def summary(previews: Sequence[Preview]) -> str:
    if not previews:
        return "No workloads found."
    outcomes = Counter(each.outcome for each in previews)
    parts = [f"{outcomes[outcome]:,} {outcome or 'ok'}" for outcome in (*GRAVEST_FIRST, None) if outcomes[outcome]]
    return f"If enforced, of {count(len(previews), 'workload')}: {', '.join(parts)}."


def check_json(previews: Sequence[Preview], unread: Sequence[Unread]) -> dict[str, Any]:
    return {"version": 1, "workloads": [workload_json(each) for each in previews], "unread": unread}


def workload_json(preview: Preview) -> dict[str, Any]:
    workload = preview.workload
    return {
        "file": workload.file,
        "line": workload.line,
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
        "mode": preview.decision.mode,
        "qosBefore": preview.decision.qos_before,
        "qosAfter": preview.decision.qos_after,
        "allowed": preview.allowed,
        "findings": preview.findings,
    }
