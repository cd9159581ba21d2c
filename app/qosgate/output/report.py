"""The report as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from qosgate.formats.text import printable
from qosgate.output import units
from qosgate.output.scan import scan_json
from qosgate.output.terminal import bold, table
from qosgate.usage.autoscaling import Outlook
from qosgate.usage.containers import ContainerUsage
from qosgate.usage.report import Report

FREES_NOTHING = "Removing limits alone frees nothing: nodes are filled by requests."


def report_text(report: Report) -> list[str]:
    lines = [printable(f"INCOMPLETE. Prometheus: {problem}") for problem in report.problems]
    if report.window is None:
        lines.append("There is no usage data. Pass --prometheus URL to add throttling, requests and savings.")
    elif report.earlier_window:
        lines.append(f"Before: {report.earlier_window}. After: {report.window}.")
    else:
        lines.append(f"Measured from {report.window}.")
    lines += ["", *_throttling(report)]
    if report.window:
        lines += ["", *_requests(report)]
    if report.autoscalers:
        lines += ["", *_autoscalers(report.autoscalers)]
    return [*lines, "", *_capacity(report)]


def report_json(report: Report) -> dict[str, Any]:
    result = scan_json(report.scan)
    for workload, usage in zip(result["workloads"], report.workloads, strict=True):
        workload["usage"] = [_container_json(each) for each in usage.containers]
    return result | {
        "window": _camel(report.window),
        "comparedTo": _camel(report.earlier_window),
        "autoscalers": [_camel(each) for each in report.autoscalers],
        "capacity": _camel(report.capacity) | {"monthlySavingAtMost": report.monthly_saving_at_most},
        "unread": [{"file": None, "line": None, "message": f"Prometheus: {each}"} for each in report.problems],
    }


def called_for(outlook: Outlook) -> str:
    if outlook.called_for is None:
        return units.NO_DATA
    if outlook.first_step == outlook.called_for:
        return str(outlook.called_for)
    way = "held at" if outlook.first_step == outlook.replicas else "by way of"
    return f"{outlook.called_for} ({way} {outlook.first_step})"


def unmeasured_note(report: Report) -> str:
    cores = report.capacity.cpu_requested_unmeasured
    if not cores or report.capacity.cpu_used_mean is None:
        return ""
    return f"Usage leaves out containers with no data, which request {units.whole_cores(cores)} cores."


def targets(outlook: Outlook) -> str:
    return ", ".join(
        f"{each.name} {each.target}" + (f" -> {each.target_after}" if each.target_after else "")
        for each in outlook.metrics
    )


def _container_json(container: ContainerUsage) -> dict[str, Any]:
    return {
        "container": container.name,
        **_camel(container.measured),
        "severity": container.measured.severity,
        **_camel(container.declared),
        "limitFate": container.limit_fate,
        "recommendedCpu": container.recommended.cpu,
        "recommendedMemory": container.recommended.memory,
        "advice": container.recommended.advice or None,
        "warnings": container.warnings,
        "before": _camel(container.before),
    }


def _camel(value: Any) -> Any:
    return value and asdict(value, dict_factory=lambda pairs: {to_camel(key): item for key, item in pairs})


def _with_notes(lines: list[str], notes: Sequence[Sequence[str]]) -> list[str]:
    noted = lines[:1]
    for line, own in zip(lines[1:], notes, strict=True):
        noted += [line, *(f"    ! {printable(note)}" for note in own)]
    return noted


def _throttling(report: Report) -> list[str]:
    pairs = report.worst_first()
    measured = ["THROTTLED", "", "MEAN CPU"] if report.window else []
    earlier = ["THROTTLED BEFORE", "MEAN BEFORE"] if report.earlier_window else []
    rows = []
    for workload, each in pairs:
        cells = [workload, each.name]
        if each.before:
            cells += [units.throttling(each.before), units.cores(each.before.cpu_mean)]
        if measured:
            cells += [units.throttling_now(each), each.measured.severity or "", units.cores(each.measured.cpu_mean)]
        rows.append([*cells, units.cores(each.declared.cpu_limit, "none"), each.limit_fate])
    lines = table(["WORKLOAD", "CONTAINER", *earlier, *measured, "LIMIT", "POLICY"], rows)
    return _with_notes(lines, [each.warnings for _, each in pairs])


def _requests(report: Report) -> list[str]:
    rows = [
        [
            *(usage.preview.workload, each.name),
            *(units.cores(each.declared.cpu_request, "none"), units.cores(each.measured.cpu_p95)),
            units.cores(each.recommended.cpu, "-"),
            *(units.memory(each.declared.memory_request, "none"), units.memory(each.measured.memory_peak)),
            *(units.memory(each.recommended.memory, "-"), each.recommended.advice),
        ]
        for usage in report.workloads
        for each in usage.containers
    ]
    return table(
        ["WORKLOAD", "CONTAINER", "CPU REQUEST", "P95", "SUGGEST", "MEMORY REQUEST", "PEAK", "SUGGEST", ""], rows
    )


def _autoscalers(outlooks: Sequence[Outlook]) -> list[str]:
    rows = [
        (f"{each.namespace}/{each.name}", each.replicas, called_for(each), each.called_for_after or "-", targets(each))
        for each in outlooks
    ]
    header = ("AUTOSCALER", "REPLICAS", "CALLS FOR", "IF RIGHT-SIZED", "TARGET -> TO SCALE AS TODAY")
    return _with_notes(table(header, rows), [each.warnings for each in outlooks])


def _capacity(report: Report) -> list[str]:
    totals = report.capacity
    cpu = (totals.cpu_allocatable, totals.cpu_requested, totals.cpu_limited, totals.cpu_used_mean, totals.cpu_used_p95)
    memory = (totals.memory_allocatable, totals.memory_requested, totals.memory_limited)
    lines = table(
        ("", "ALLOCATABLE", "REQUESTED", "LIMITED", "USED, MEAN", "USED, P95", "RIGHT-SIZING FREES"),
        [
            ("Cores", *map(units.whole_cores, (*cpu, totals.cores_freed))),
            ("Memory", *map(units.memory, memory), "", "", units.memory(totals.memory_freed)),
        ],
    )
    if totals.pools:
        rows = [
            (
                each.name,
                each.nodes,
                units.whole_cores(each.cores_freed),
                units.memory(each.memory_freed),
                each.nodes_freed,
                each.held_by,
            )
            for each in totals.pools
        ]
        lines += ["", *table(("POOL", "NODES", "CORES FREED", "MEMORY FREED", "NODES FREED", "THE REST HELD BY"), rows)]
    lines += ["", *filter(None, [unmeasured_note(report)]), FREES_NOTHING]
    if report.monthly_saving_at_most is not None:
        lines.append(bold(f"Upper bound on the saving: {report.monthly_saving_at_most:,.0f} a month at your price."))
    return lines
