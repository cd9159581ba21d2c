"""What enforcing would do to a set of files, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qosgate.formats.text import printable
from qosgate.manifests.results import CheckResult
from qosgate.manifests.sources import Unread
from qosgate.output.terminal import count, qos_change, table_with_findings
from qosgate.preview.workload import GRAVEST_FIRST, Preview


def check_text(result: CheckResult) -> list[str]:
    previews, unread = result.previews, result.unread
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
        return "There are no workloads in the input."
    outcomes = Counter(each.outcome for each in previews)
    parts = [f"{outcomes[outcome]:,} {outcome or 'ok'}" for outcome in (*GRAVEST_FIRST, None) if outcomes[outcome]]
    return f"If enforced, of {count(len(previews), 'workload')}: {', '.join(parts)}."


def check_json(result: CheckResult) -> dict[str, Any]:
    unknown = {"mode": None} if result.is_policy_unknown else {}
    workloads = [workload_json(each) | unknown for each in result.previews]
    return {"version": 1, "workloads": workloads, "unread": result.unread}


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
        "findings": [each.as_json() for each in preview.findings],
    }
