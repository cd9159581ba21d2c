"""The report as one HTML page that needs no network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple, get_args

import jinja2

from qosgate.kube.qos import QosClass
from qosgate.kube.workloads import Workload
from qosgate.output import units
from qosgate.output.report import FREES_NOTHING, called_for, targets, unmeasured_note
from qosgate.output.terminal import count
from qosgate.usage.containers import WOULD_BE_REMOVED, ContainerUsage
from qosgate.usage.report import Report

_OFFENDERS = 8
_ASSETS = files("qosgate.output") / "assets"


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    tone: str = ""
    detail: str = ""


def report_html(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style, script = ((_ASSETS / name).read_text("utf-8") for name in ("page.css", "page.js"))
    rows, totals = report.worst_first(), report.scan.namespaces.values()
    severe = [each for _, each in rows if each.measured.severity == "severe" and each.declared.cpu_limit]
    return environment.from_string((_ASSETS / "page.html").read_text("utf-8")).render(
        report=report,
        rows=rows,
        limited=sum(bool(each.declared.cpu_limit) for _, each in rows),
        freed=sum(each.limit_fate == WOULD_BE_REMOVED for _, each in rows),
        has_throttling=any(each.measured.throttle_ratio is not None for _, each in rows),
        severe=len(severe),
        severe_freed=sum(each.limit_fate == WOULD_BE_REMOVED for each in severe),
        pods=sum(sum(each.qos_before.values()) for each in totals),
        qos=_qos_mix(report),
        distribution=_distribution([each for _, each in rows]),
        offenders=_offenders(rows),
        usage=_requested_against_used(report),
        unmeasured_note=unmeasured_note(report),
        units=units,
        count=count,
        called_for=called_for,
        targets=targets,
        frees_nothing=FREES_NOTHING,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _qos_mix(report: Report) -> list[Bar]:
    before, after = Counter[str](), Counter[str]()
    for totals in report.scan.namespaces.values():
        before += totals.qos_before
        after += totals.qos_after
    return [
        Bar(qos, before[qos], f"{before[qos]:,}", detail=f"{after[qos]:,} if enforced" * (before[qos] != after[qos]))
        for qos in get_args(QosClass)
    ]


def _distribution(containers: Sequence[ContainerUsage]) -> list[Bar]:
    counts = Counter(
        (each.measured.severity or units.NO_DATA) if each.declared.cpu_limit else "no limit" for each in containers
    )
    labels = {
        "severe": "Severe, over 10%",
        "moderate": "Moderate, 1% to 10%",
        "low": "Low, under 1%",
        "no limit": "No limit",
        units.NO_DATA: "A limit, but no data",
    }
    return [Bar(label, counts[key], f"{counts[key]:,}", key.replace(" ", "-")) for key, label in labels.items()]


def _offenders(rows: Sequence[tuple[Workload, ContainerUsage]]) -> list[Bar]:
    """In a comparison, the worst of before, with what has become of them."""
    bars = []
    for workload, each in rows:
        measured = each.before or each.measured
        if measured.throttle_ratio and measured.severity != "low":
            use = f"averages {units.cores(measured.cpu_mean)} of {units.cores(each.declared.cpu_limit)}"
            detail = f"now: {units.throttling_now(each)}" if each.before else use
            detail = detail if each.declared.cpu_limit else "its limit has been removed"
            label = f"{workload.namespace}/{workload.name}: {each.name}"
            bars.append(
                Bar(label, measured.throttle_ratio, units.throttling(measured), measured.severity or "", detail)
            )
    return sorted(bars, key=lambda bar: bar.value, reverse=True)[:_OFFENDERS]


def _requested_against_used(report: Report) -> list[Bar]:
    totals = report.capacity
    right_sized = None if totals.cores_freed is None else totals.cpu_requested - totals.cores_freed
    return [
        Bar(label, value, units.whole_cores(value), tone)
        for label, value, tone in (
            ("Allocatable", totals.cpu_allocatable, "no-limit"),
            ("Limited", totals.cpu_limited, "no-limit"),
            ("Requested", totals.cpu_requested, ""),
            ("Right-sized", right_sized, ""),
            ("Used, P95", totals.cpu_used_p95, "low"),
            ("Used, mean", totals.cpu_used_mean, "low"),
        )
        if value is not None
    ]
