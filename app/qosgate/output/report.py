"""The report as text."""

from collections.abc import Iterator, Sequence

from qosgate.formats.text import printable
from qosgate.output import headlines, units
from qosgate.output.terminal import bold, count, table
from qosgate.usage.autoscaling import Outlook
from qosgate.usage.report import Report, Row
from qosgate.usage.summary import Summary, summarise


def report_text(report: Report, top: int | None = None) -> list[str]:
    """`top` is how many containers and autoscalers to list."""
    lines = [bold(f"CPU limits and throttling in {report.cluster}")]
    if report.is_sample:
        lines.append(headlines.SAMPLE)
    lines += [headlines.scope(report), *(printable(f"INCOMPLETE. Prometheus: {each}") for each in report.problems)]
    lines += map(printable, headlines.caveats(report))
    if not (rows := report.worst_first()):
        return [*lines, "There are no workloads."]
    summary = summarise(report, rows)
    lines += ["", *_summary(report, summary, top), "", *_throttling(report, summary, rows[:top])]
    if report.window:
        lines += ["", *_requests(rows[:top])]
    if top is not None and len(rows) > top:
        lines += ["", f"--top leaves out {count(len(rows) - top, 'container')}."]
    lines += _jvms(rows)
    if report.autoscalers:
        lines += ["", *_autoscalers(report.autoscalers[:top])]
    return [*lines, "", *_capacity(report)]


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


def _summary(report: Report, summary: Summary, top: int | None) -> Iterator[str]:
    for section in headlines.sections(report, summary):
        for figure, words, verdict in section.headlines:
            yield bold(f"{figure.replace('→', '->')} {words}{verdict and ': '}{verdict}.")
        yield from filter(None, [section.note])
    if summary.rollout:
        yield from (printable(f"Worse: {row.title}. {how}") for row, how in summary.rollout.worse[:top])
    yield from map(printable, headlines.right_sizing(report, summary))


def _jvms(rows: Sequence[Row]) -> Iterator[str]:
    if found := [row for row in rows if row.container.jvm_line]:
        yield from ("", headlines.UNNAMED_JVMS)
        yield from (printable(f"  - {row.container.jvm_line}  # {row.title}") for row in found)


def _with_notes(lines: list[str], notes: Sequence[Sequence[str]]) -> list[str]:
    noted = lines[:1]
    for line, own in zip(lines[1:], notes, strict=True):
        noted += [line, *(f"    ! {printable(note)}" for note in own)]
    return noted


def _throttling(report: Report, summary: Summary, rows: Sequence[Row]) -> list[str]:
    header = ["THROTTLED BEFORE"] if summary.rollout else []
    if report.window:
        header += ["THROTTLED", "", "MEAN CPU"]
    cells = []
    for row in rows:
        each, own = row.container, []
        if summary.rollout:
            own.append(units.share(each.comparison.before.throttle_ratio if each.comparison else None, "-"))
        if report.window:
            own += [units.throttling_now(each), each.severity_now or "", units.cores(each.measured.cpu_mean)]
        cells.append([row.workload, each.name, *own, units.cores(each.declared.cpu_limit, "none"), each.limit_fate])
    lines = table(["WORKLOAD", "CONTAINER", *header, "LIMIT", "POLICY"], cells)
    return _with_notes(lines, [[*row.container.warnings, *row.container.why_kept] for row in rows])


def _requests(rows: Sequence[Row]) -> list[str]:
    cells = [
        [
            *(usage.preview.workload, each.name),
            *(units.cores(each.declared.cpu_request, "none"), units.cores(each.measured.cpu_p95)),
            units.cores(each.recommended.cpu, "-"),
            *(units.memory(each.declared.memory_request, "none"), units.memory(each.measured.memory_peak)),
            *(units.memory(each.recommended.memory, "-"), each.recommended.advice),
        ]
        for usage, each in rows
    ]
    header = ["CPU REQUEST", "P95", "SUGGESTED CPU", "MEMORY REQUEST", "PEAK", "SUGGESTED MEMORY", ""]
    return table(["WORKLOAD", "CONTAINER", *header], cells)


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
    return [*lines, "", *filter(None, [unmeasured_note(report)]), headlines.FREES_NOTHING]
