"""What an autoscaler calls for now, and what it would under the recommended requests."""

from collections.abc import Sequence
from dataclasses import dataclass

from qosgate.formats.text import quoted
from qosgate.kube.autoscaler import HIGHEST_TARGET, Autoscaler, ResourceMetric
from qosgate.kube.blocks import Block, Section, blocks_of
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import UNIT
from qosgate.kube.scaling import (
    counted_total,
    first_step,
    moved_target,
    replicas_called_for,
    scale_up_threshold,
    usage_ratio,
)
from qosgate.usage.containers import WorkloadUsage
from qosgate.usage.history import Run

Pods = Sequence[Sequence[Block]]


@dataclass(frozen=True)
class MetricOutlook:
    name: str
    target: str
    target_after: str | None
    """What keeps today's scaling point under the recommended request."""


@dataclass(frozen=True)
class Outlook:
    namespace: str
    name: str
    workload: str
    replicas: int
    called_for: int | None
    first_step: int | None
    called_for_after: int | None
    metrics: list[MetricOutlook]
    warnings: list[str]
    scaled_object: str | None
    """The one of KEDA's that owns it."""


def outlook(autoscaler: Autoscaler, usage: WorkloadUsage, scaled_object: str | None) -> Outlook:
    spec, metrics, workload = autoscaler.spec, autoscaler.resource_metrics(), usage.preview.workload
    now = [blocks_of(pod.spec) for pod in usage.pods]
    after = [usage.right_sized(blocks) for blocks in now]
    pods = len(now)
    used = [_used_now(metric, usage, now) for metric in metrics]

    def called_for(sizes: Pods) -> int | None:
        ratios = []
        for metric, amount in zip(metrics, used, strict=True):
            request = _total(metric, sizes, "requests")
            if amount is None and not _is_stopped(metric, request):
                return None
            ratios.append(usage_ratio(metric, amount or 0, request, pods))
        return replicas_called_for(spec, ratios, pods) if ratios else None

    wanted = called_for(now) if pods else None
    warnings = [text for metric in metrics if pods and (text := _warning(autoscaler, metric, now))]
    if len(spec.metrics) > len(metrics):
        warnings.append("It also scales on metrics other than CPU and memory, which can call for more replicas.")
    moved = [_moved_target(metric, now, after) for metric in metrics]
    if any(percent and percent > HIGHEST_TARGET for percent in moved):
        warnings.append("Its pods idle far below where it scales. Keep their requests, and lower minReplicas instead.")
    if scaled_object:
        warnings.append(f"ScaledObject {quoted(scaled_object)} owns it, so change the target in that one's trigger.")
    return Outlook(
        workload.namespace,
        autoscaler.metadata.name,
        workload.kind_and_name,
        pods,
        wanted,
        None if wanted is None else first_step(spec, pods, wanted),
        called_for(after) if pods and any(each.recommended.cpu for each in usage.containers) else None,
        list(map(_metric_outlook, metrics, moved)),
        warnings,
        scaled_object,
    )


def _total(metric: ResourceMetric, pods: Pods, section: Section) -> int | None:
    """Pod by pod, because they differ in the middle of a rollout."""
    amounts = [counted_total(metric, blocks, section) for blocks in pods]
    return None if None in amounts else sum(filter(None, amounts))


def _used_now(metric: ResourceMetric, usage: WorkloadUsage, pods: Pods) -> int | None:
    """By all the pods together, in thousandths. Unknown unless every one of them has a reading."""
    runs = {each.name: each.runs for each in usage.containers}
    counted = [
        runs.get(block.name, {}).get(pod.metadata.name, Run())
        for pod, blocks in zip(usage.pods, pods, strict=True)
        for block in blocks
        if block.name is not None and metric.reads(block.name, block.role)
    ]
    readings = [run.cpu_now if metric.name == CPU else run.memory_now for run in counted]
    if not readings or None in readings:
        return None
    return round(sum(filter(None, readings)) * UNIT)


def _is_stopped(metric: ResourceMetric, request: int | None) -> bool:
    return not request and not metric.target.average_value


def _moved_target(metric: ResourceMetric, now: Pods, after: Pods) -> int | None:
    percent, old, new = metric.target.average_utilization, *(_total(metric, pods, "requests") for pods in (now, after))
    return moved_target(percent, old, new) if percent and old and new and old != new else None


def _metric_outlook(metric: ResourceMetric, moved: int | None) -> MetricOutlook:
    return MetricOutlook(metric.title, str(metric.target), f"{moved}%" if moved else None)


def _warning(autoscaler: Autoscaler, metric: ResourceMetric, pods: Pods) -> str | None:
    request, limit = _total(metric, pods, "requests"), _total(metric, pods, "limits")
    if _is_stopped(metric, request):
        return f"It cannot scale on {metric.title}, because a container has no request. Adding one will make it start."
    highest = usage_ratio(metric, limit, request, len(pods)) if limit else None
    if highest is not None and highest <= scale_up_threshold(autoscaler.spec):
        return f"It can never scale up on {metric.title}, because usage reaches the limit before it passes the target."
    return None
