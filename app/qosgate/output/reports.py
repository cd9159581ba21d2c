"""A scan as openreports.io Reports, one for each workload."""

import hashlib
import re
from collections import Counter
from typing import Any

from qosgate.engine.findings import Finding
from qosgate.kube.controllers import CONTROLLER_VERSIONS
from qosgate.preview.scan import ClusterScan, ScannedWorkload, by_workload

_SOURCE = "qosgate"
_MOST_RESULTS = 500


def reports_of(scan: ClusterScan) -> list[dict[str, Any]]:
    excluded = scan.policy.excluded_namespaces
    return [_report(scan, rows) for rows in by_workload(scan.rows) if rows[0].live.workload.namespace not in excluded]


def _report(scan: ClusterScan, rows: list[ScannedWorkload]) -> dict[str, Any]:
    workload, seconds = rows[0].preview.workload, int(scan.now.timestamp())
    common = {
        "source": _SOURCE,
        "policy": _SOURCE,
        "category": "Resources",
        "timestamp": {"seconds": seconds, "nanos": 0},
    }
    findings = [(row, each) for row in rows for each in row.preview.findings][:_MOST_RESULTS]
    results = [common | _result(row, each, scan.is_policy_unknown) for row, each in findings]
    results = results or [common | {"rule": "policy", "result": "pass", "message": "The workload meets the policy."}]
    counts = Counter(each["result"] for each in results)
    # An owner's name can be any text, and a Report's cannot.
    digest = hashlib.sha256(workload.kind_and_name.encode()).hexdigest()[:8]
    readable = re.sub(r"[^a-z0-9]+", "-", f"{workload.kind}-{workload.name}".lower())[:45]
    return {
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "Report",
        "metadata": {
            "name": f"{_SOURCE}-{readable}-{digest}",
            "namespace": workload.namespace,
            "labels": {"app.kubernetes.io/managed-by": _SOURCE},
        },
        "source": _SOURCE,
        "scope": _scope(rows[0]),
        "summary": {name: counts[name] for name in ("pass", "fail", "warn", "error", "skip")},
        "results": results,
    }


def _result(row: ScannedWorkload, finding: Finding, is_policy_unknown: bool) -> dict[str, Any]:
    mode = "unknown" if is_policy_unknown else row.preview.decision.mode
    is_done = mode == "enforce" and not row.unpatched
    verdicts = {"denied": "fail", "warned": "warn", "kept": "warn", "exempt": "skip"}
    properties = {
        "outcome": finding.outcome,
        "reason": finding.reason.code,
        "mode": mode,
        "container": finding.container,
    }
    is_supposed = finding.outcome in ("changed", "denied") and not is_done
    return {
        "rule": finding.rule,
        "result": verdicts.get("denied" if finding is row.failure else finding.outcome, "pass" if is_done else "warn"),
        "message": ("In its next pod, if enforced, " if is_supposed else "") + finding.message,
        "properties": {key: value for key, value in properties.items() if value},
    }


def _scope(row: ScannedWorkload) -> dict[str, str]:
    workload, controller = row.preview.workload, row.live.controller
    owner = workload.pod.metadata.controller
    if controller is not None:
        api_version, uid = CONTROLLER_VERSIONS[workload.kind], controller.metadata.uid
    elif owner is None:
        api_version, uid = "v1", workload.pod.metadata.uid
    else:
        api_version, uid = CONTROLLER_VERSIONS.get(workload.kind, owner.api_version), ""
    scope = {"apiVersion": api_version, "kind": workload.kind, "namespace": workload.namespace, "name": workload.name}
    return scope | ({"uid": uid} if uid else {})
