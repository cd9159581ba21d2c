"""The report for programs: as JSON, and as CSV."""

from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from qosgate.formats.csv import csv_text
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.pod import to_builtins
from qosgate.kube.quota import Quota
from qosgate.output import headlines
from qosgate.output.coverage import coverage_json
from qosgate.output.scan import scan_json
from qosgate.usage.before_and_after import RolloutSummary
from qosgate.usage.containers import ContainerUsage
from qosgate.usage.report import Report, key_of
from qosgate.usage.summary import summarise

_CSV_FIELDS = (
    *("container", "throttleRatio", "severity", "cpuMean", "cpuP95", "cpuRequest", "cpuLimit", "recommendedCpu"),
    *("memoryPeak", "memoryRequest", "memoryLimit", "recommendedMemory", "oomKilled", "limitFate", "advice"),
)


def report_json(report: Report) -> dict[str, Any]:
    result, usages = scan_json(report.scan), {key_of(each.preview.workload): each for each in report.workloads}
    for workload, row in zip(result["workloads"], report.scan.rows, strict=True):
        usage = usages[key_of(row.preview.workload)]
        workload |= {"team": usage.team, "usage": [_container_json(each) for each in usage.containers]}
    summary = summarise(report, report.worst_first())
    price, snapshot = report.settings.price, report.scan.snapshot
    money = {"monthlySavingAtMost": report.monthly_saving_at_most, "corePrice": price and price.amount}
    return result | {
        "cluster": report.cluster,
        "isSample": report.is_sample,
        **coverage_json(report.history),
        "window": _camel(report.window),
        "comparedTo": _camel(report.earlier_window),
        "caveats": list(headlines.caveats(report)),
        "today": {
            "severe": summary.severe,
            "unmeasured": summary.unmeasured,
            "limits": summary.remaining,
            "canGo": summary.limits.would_go,
            "canRise": summary.limits.would_rise,
            "moreAfterEdits": summary.freed_by_edits,
        },
        "rollout": _rollout_json(summary.rollout),
        "autoscalers": [_camel(each) for each in report.autoscalers],
        "capacity": _camel(report.capacity) | money | {"currency": price and price.currency},
        **{
            key: [to_builtins(each) for name in report.scan.namespaces for each in snapshot.objects(kind, name)]
            for key, kind in (("quotas", Quota), ("limitRanges", LimitRange))
        },
        "unread": [{"file": None, "line": None, "message": f"Prometheus: {each}"} for each in report.problems],
    }


def report_csv(report: Report) -> str:
    """A row for each container, in cores and bytes."""
    rows = []
    for usage, each in report.worst_first():
        workload, fields = usage.preview.workload, _container_json(each)
        cells = [usage.team, workload.namespace, workload.kind, workload.name, len(usage.pods)]
        rows.append([*cells, *map(fields.get, _CSV_FIELDS), " ".join([*each.why_kept, *each.warnings])])
    return csv_text(["team", "namespace", "kind", "name", "pods", *_CSV_FIELDS, "notes"], rows)


def _container_json(container: ContainerUsage) -> dict[str, Any]:
    return {
        "container": container.name,
        "role": container.role,
        **_camel(container.measured),
        "severity": container.measured.severity,
        **_camel(container.declared),
        "limitFate": container.limit_fate,
        "whyKept": container.why_kept,
        "recommendedCpu": container.recommended.cpu,
        "recommendedMemory": container.recommended.memory,
        "advice": container.recommended.advice or None,
        "warnings": container.warnings,
        "jvmPolicyLine": container.jvm_line,
        "before": _camel(container.before),
        "comparison": _camel(container.comparison),
    }


def _rollout_json(rollout: RolloutSummary | None) -> dict[str, Any] | None:
    if rollout is None:
        return None
    restarts, kills = rollout.restarts, rollout.oom_kills
    shifts = {
        "severe": rollout.severe,
        "limits": rollout.limits,
        "restarts": restarts.counts if restarts else None,
        "restartsPerDay": restarts.per_day if restarts else None,
        "oomKills": kills.counts if kills else None,
        "oomKillsPerDay": kills.per_day if kills else None,
    }
    return {
        "first": rollout.first,
        "last": rollout.last,
        **{key: each._asdict() if each else None for key, each in shifts.items()},
        "better": [row.title for row in rollout.better],
        "worse": [{"container": row.title, "message": how} for row, how in rollout.worse],
    }


def _camel(value: Any) -> Any:
    return value and asdict(value, dict_factory=lambda pairs: {to_camel(key): item for key, item in pairs})
