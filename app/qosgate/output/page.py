"""The report as one HTML page that needs no network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple, get_args

import jinja2

from qosgate.kube.qos import QosClass
from qosgate.output import headlines, units
from qosgate.output.report import called_for, targets, unmeasured_note
from qosgate.output.terminal import count
from qosgate.usage.report import Report, Row
from qosgate.usage.summary import Summary, summarise

_LISTED = 6
_ASSETS = files("qosgate.output") / "assets"


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    tone: str = ""
    detail: str = ""


class Team(NamedTuple):
    name: str
    rows: list[Row]

    @property
    def limited(self) -> int:
        return sum(bool(row.container.declared.cpu_limit) for row in self.rows)

    @property
    def severe(self) -> int:
        return sum(row.container.severity_now == "severe" for row in self.rows)

    @property
    def worse(self) -> int:
        return sum(bool(each.worse()) for row in self.rows if (each := row.container.comparison))


def report_html(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style, script = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "page.js"))
    rows, teams = report.worst_first(), dict[str, list[Row]]()
    for row in rows:
        teams.setdefault(row.usage.team, []).append(row)
    summary = summarise(report, rows)
    return environment.from_string((_ASSETS / "page.html").read_text("utf-8")).render(
        report=report,
        summary=summary,
        jvms=[row for row in rows if row.container.jvm_line],
        teams=[Team(*each) for each in sorted(teams.items())],
        listed=_LISTED,
        suffering=_suffering(summary),
        better=_better(summary),
        qos=_qos_mix(report),
        usage=_requested_against_used(report),
        unmeasured_note=unmeasured_note(report),
        words=headlines,
        units=units,
        count=count,
        called_for=called_for,
        targets=targets,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _suffering(summary: Summary) -> list[Bar]:
    return [
        Bar(row.title, row.container.throttled_cores, "", row.container.severity_now or "", headlines.suffering(row))
        for row in summary.suffering[:_LISTED]
    ]


def _better(summary: Summary) -> list[Bar]:
    rows: Sequence[Row] = summary.rollout.better if summary.rollout else ()
    bars = []
    for row in rows:
        if each := row.container.comparison:
            before, after = each.before.throttle_ratio or 0, each.after.throttle_ratio or 0
            words = (
                f"{before:.1%} throttled before, and {units.share(after) if each.after.has_limit else 'not at all'} now"
            )
            bars.append(Bar(row.title, (before - after) * row.container.measured.cores_in_all, "", "low", words))
    return sorted(bars, key=lambda each: each.value, reverse=True)[:_LISTED]


def _qos_mix(report: Report) -> list[Bar]:
    before, after = Counter[str](), Counter[str]()
    for totals in report.scan.namespaces.values():
        before += totals.qos_before
        after += totals.qos_after
    details = {qos: f"{after[qos]:,} if enforced" for qos in before | after if before[qos] != after[qos]}
    return [Bar(qos, before[qos], f"{before[qos]:,}", detail=details.get(qos, "")) for qos in get_args(QosClass)]


def _requested_against_used(report: Report) -> list[Bar]:
    totals = report.capacity
    right_sized = None if totals.cores_freed is None else totals.cpu_requested - totals.cores_freed
    return [
        Bar(label, value, units.whole_cores(value), tone)
        for label, value, tone in (
            ("Allocatable", totals.cpu_allocatable, "plain"),
            ("Limited", totals.cpu_limited, "plain"),
            ("Requested", totals.cpu_requested, ""),
            ("Right-sized", right_sized, ""),
            ("Used, P95", totals.cpu_used_p95, "low"),
            ("Used, mean", totals.cpu_used_mean, "low"),
        )
        if value is not None
    ]
