"""Who is throttled now, for programs: as JSON, and as CSV. Values are in cores, and null where there is no data."""

from typing import Any

from pydantic.alias_generators import to_camel

from qosgate.formats.csv import csv_text
from qosgate.output.coverage import coverage_json
from qosgate.output.top import guaranteed_overrides
from qosgate.usage.loads import Load
from qosgate.usage.top import Exposed, Top, TopRow

_CSV_FIELDS = (
    *("namespace", "workload", "container", "pods", "measuredPods", "throttled", "throttledSinceStart", "severity"),
    *("cpu", "cpuRequest", "cpuLimit", "templateLimit", "outgrown", "limitFate"),
)


def top_json(top: Top, listed: int | None) -> dict[str, Any]:
    return {
        "version": 1,
        "cluster": top.cluster,
        "seconds": top.history.window.seconds,
        **coverage_json(top.history),
        "limited": len(top.limited),
        "throttled": len(top.throttled),
        "severe": sum(row.load.severity == "severe" for row in top.rows),
        "containers": list(map(_container, top.rows[:listed])),
        "pools": [{to_camel(key): value for key, value in each._asdict().items()} for each in top.pools],
        "exposed": list(map(_exposed, top.without_request[:listed] + top.above_request[:listed])),
        "overrides": [each.override for each in guaranteed_overrides(top, listed or len(top.rows)) if each.override],
        "unread": [{"file": None, "line": None, "message": f"Prometheus: {each}"} for each in top.history.problems],
    }


def top_csv(top: Top, listed: int | None) -> str:
    rows = map(_container, top.rows[:listed])
    return csv_text(_CSV_FIELDS, ([row[key] for key in _CSV_FIELDS] for row in rows))


def _names(load: Load) -> dict[str, Any]:
    return {"namespace": load.namespace, "workload": load.kind_and_name, "container": load.container}


def _container(row: TopRow) -> dict[str, Any]:
    load, worst = row.load, row.load.worst
    return _names(load) | {
        "throttled": load.throttled,
        "throttledSinceStart": load.throttled_since_start,
        "severity": load.severity,
        "pods": len(load.pods),
        "measuredPods": sum(each.cores is not None for each in load.pods),
        "worstPod": worst.name,
        "cpu": worst.cores,
        "cpuRequest": worst.size.request,
        "cpuLimit": worst.size.limit,
        "templateLimit": row.template_limit,
        "outgrown": row.outgrown is not None,
        "fate": row.fate.step,
        "limitFate": row.fate.words,
        "whyKept": row.fate.why_kept,
    }


def _exposed(each: Exposed) -> dict[str, Any]:
    return _names(each.load) | {"pod": each.pod.name, "cpu": each.pod.cores, "cpuRequest": each.pod.size.request}
