"""The override that lets one Guaranteed workload become Burstable, and no other."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qosgate.engine.evaluate import evaluate
from qosgate.engine.reasons import Reason
from qosgate.kube.workloads import LABELS_OF_ONE_POD
from qosgate.preview.scan import ClusterScan, ScannedWorkload, count_limits

_SETTINGS = {Reason.EXCLUSIVE_CORES: "remove", Reason.GUARANTEED: "removeFractional"}


class GuaranteedOverride(NamedTuple):
    row: ScannedWorkload
    setting: str
    override: dict[str, Any] | None
    """None where its pods have no label that tells them from another Guaranteed workload's."""


def guaranteed_override(scan: ClusterScan, row: ScannedWorkload) -> GuaranteedOverride | None:
    """None unless being Guaranteed is all that keeps some limit of it."""
    workload = row.live.workload
    if (setting := _setting_for(row)) is None:
        return None
    rules = {"cpuLimit": {"guaranteed": setting}}
    freer = evaluate(workload.pod, scan.policy.with_rules([rules]), scan.snapshot.facts(workload.namespace), scan.now)
    if count_limits(row.live, freer).stay >= row.limits.stay:
        return None
    others = [
        _lasting_labels(each)
        for each in scan.rows
        if each.live.workload.namespace == workload.namespace and each.name != row.name and _setting_for(each)
    ]
    if (selector := _selector(row, others)) is None:
        return GuaranteedOverride(row, setting, None)
    match = {"namespaces": [workload.namespace], "podSelector": selector}
    name = f"burstable-{workload.namespace}-{workload.kind.lower()}-{workload.name}"
    return GuaranteedOverride(row, setting, {"name": name, "match": match, "rules": rules})


def _setting_for(row: ScannedWorkload) -> str | None:
    reasons = {each.reason for each in row.preview.decision.remarks}
    return next((setting for reason, setting in _SETTINGS.items() if reason in reasons), None)


def _lasting_labels(row: ScannedWorkload) -> dict[str, str]:
    return {key: value for key, value in row.live.workload.pod.metadata.labels.items() if key not in LABELS_OF_ONE_POD}


def _selector(row: ScannedWorkload, others: list[dict[str, str]]) -> dict[str, Any] | None:
    def matched_by(labels: Mapping[str, str]) -> list[dict[str, str]]:
        return [each for each in others if labels.items() <= each.items()]

    labels, controller = _lasting_labels(row), row.live.controller
    # The controller's own selector never changes, where a template's other labels may with each release.
    own = {key: value for key, value in labels.items() if controller and key in controller.selector_labels}
    if own and not matched_by(own):
        return {"matchLabels": own}
    extra_keys = [each.keys() - labels.keys() for each in matched_by(labels)]
    if not labels or not all(extra_keys):
        return None
    absent = [{"key": key, "operator": "DoesNotExist"} for key in sorted(set(map(min, extra_keys)))]
    return {"matchLabels": labels} | ({"matchExpressions": absent} if absent else {})
