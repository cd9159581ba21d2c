"""Takes a report's suggested requests to the workloads in the files, each with its autoscalers or not at all."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import msgspec

from qosgate.engine.facts import Constraint
from qosgate.formats.text import quoted
from qosgate.kube.autoscaler import HIGHEST_TARGET, Autoscaler, MetricTarget, ResourceMetric
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.pod import COMPUTE_RESOURCES, CPU, MEMORY, ApiStruct, Pod, Resources
from qosgate.kube.quantity import UNIT, Quantity, parse_quantity
from qosgate.kube.quota import Quota
from qosgate.kube.scaling import moved_target
from qosgate.kube.workloads import Workload
from qosgate.manifests.edit.rewrites import ObjectRewrite
from qosgate.manifests.judge import Judge
from qosgate.manifests.read.items import Item
from qosgate.patching.documents import JsonPath, found_at
from qosgate.preview.workload import Preview

_SURGE = 0.25
_SEVERAL = "The inputs have it more than once, as for several clusters. Name only the one that was measured."

_Sizes = dict[tuple[str, str], Quantity]
"""By container and resource."""


class _Usage(ApiStruct):
    container: str
    role: str
    cpu_request: float | None
    cpu_limit: float | None
    memory_request: float | None
    memory_limit: float | None
    recommended_cpu: float | None
    recommended_memory: float | None

    def amount(self, name: str) -> int | None:
        return None if (value := getattr(self, name)) is None else round(value * UNIT)


class _Reported(ApiStruct):
    kind: str
    namespace: str
    name: str
    pods: int
    usage: list[_Usage]


class _ReportedMetric(ApiStruct):
    """As the report stores it: a name such as "cpu" or "cpu of app", and a target such as "60%" or "500m"."""

    name: str
    target: str

    def as_metric(self) -> ResourceMetric:
        resource, _, container = self.name.partition(" of ")
        percent = re.fullmatch(r"([0-9]{1,10})%", self.target)
        return ResourceMetric(resource, MetricTarget(int(percent[1]) if percent else None), container)


class _ReportedScaler(ApiStruct):
    namespace: str
    name: str
    workload: str
    metrics: list[_ReportedMetric]
    scaled_object: str | None = None


class SizeReport(ApiStruct):
    """What `fix` needs of `report -o json`."""

    version: Literal[1]
    workloads: list[_Reported]
    autoscalers: list[_ReportedScaler]
    quotas: list[Quota]
    limit_ranges: list[LimitRange]
    is_sample: Literal[False] = False

    @property
    def constraints(self) -> list[Constraint]:
        return [*self.quotas, *self.limit_ranges]


@dataclass
class WorkloadResize:
    """One workload's new requests, with the autoscalers' targets that have to move with them."""

    item: Item
    words: str
    rewrites: dict[Item, ObjectRewrite] = field(default_factory=dict)
    left: str | None = None


class _Unsafe(Exception):
    """Why a workload is not to be resized."""


class Resizer:
    def __init__(self, report: SizeReport, judge: Judge) -> None:
        self._report, self._judge = report, judge
        self._reported = {(each.namespace, each.kind, each.name): each for each in report.workloads}
        self._requested = Counter[tuple[str, str]]()
        for each in report.workloads:
            for usage in each.usage:
                for resource in COMPUTE_RESOURCES:
                    self._requested[each.namespace, resource] += each.pods * (usage.amount(f"{resource}_request") or 0)

    def resizings(self) -> Iterator[WorkloadResize]:
        previews = {item: each for item, each in self._judge.previews().items() if item.is_shown}
        keys = {
            item: (each.workload.namespace, each.workload.kind, each.workload.name) for item, each in previews.items()
        }
        copies = Counter(keys.values())
        for item, judged in previews.items():
            workload, reported = judged.workload, self._reported.get(keys[item])
            if reported and (sizes := _new_sizes(reported, judged)):
                words = ", ".join(f"{name} requests {value} of {resource}" for (name, resource), value in sizes.items())
                resizing = WorkloadResize(item, f"{workload}: {words}")
                try:
                    if copies[keys[item]] > 1:
                        raise _Unsafe(_SEVERAL)
                    self._plan(resizing, judged, reported, sizes)
                except _Unsafe as why:
                    resizing.left, resizing.rewrites = f"{workload}: {why}", {}
                yield resizing

    def _plan(self, resizing: WorkloadResize, judged: Preview, reported: _Reported, sizes: _Sizes) -> None:
        item = resizing.item
        if why := self._judge.why_left(item, judged):
            raise _Unsafe(why)
        _check_that_report_is_current(reported, judged)
        self._check_pod(item, judged, sizes)
        for scaler, other in self._scalers(item, judged.workload, reported, sizes):
            if targets := _new_targets(scaler, reported, sizes):
                if why := other.left:
                    raise _Unsafe(f"Its autoscaler has to move with it. {why}")
                resizing.rewrites[other] = ObjectRewrite(partial(_set_targets, targets))
                resizing.words += "".join(
                    f", and its autoscaler aims at {each}% of {key[0]}" for key, each in targets.items()
                )
        self._check_quotas(item, judged, reported, sizes)
        resizing.rewrites[item] = ObjectRewrite(partial(_set_requests, item.template_path, sizes))

    def _check_pod(self, item: Item, judged: Preview, sizes: _Sizes) -> None:
        old, blocks = judged.decision, list(judged.decision.before)
        for (name, resource), value in sizes.items():
            blocks = with_values(blocks, "requests", resource, {name: value})
        for resource in COMPUTE_RESOURCES:
            for block in blocks:
                if resource in block.limits and block.requests.get(resource, 0) > block.limits[resource]:
                    how = "Remove it with `qosgate fix` first, or raise it" if resource == CPU else "Raise it first"
                    raise _Unsafe(f"The new request of {block.title} would pass its {resource} limit. {how}.")
            for each in self._judge.facts_of(item).limit_ranges.value:
                if key := each.refusing_key(blocks, resource):
                    name = quoted(each.metadata.name)
                    raise _Unsafe(f"The new requests would break {key}.{resource} in LimitRange {name}.")
        new = self._judge.decide(item, _resized(judged.workload.pod, sizes))
        if (new.qos_before, new.qos_after) != (old.qos_before, old.qos_after):
            raise _Unsafe("The new requests would change the pod's QoS class.")
        if denial := next((each for each in new.denials if each not in old.denials), None):
            raise _Unsafe(f"With the new requests the policy would deny it: {denial.message}")

    def _check_quotas(self, item: Item, judged: Preview, reported: _Reported, sizes: _Sizes) -> None:
        """What other workloads give up is not counted on, since it may be deployed later."""
        blocks, gains = {block.name: block for block in judged.decision.before}, Counter[tuple[str, str]]()
        for resource in COMPUTE_RESOURCES:
            new = {name: value for (name, each), value in sizes.items() if each == resource}
            gain = sum(value - blocks[name].requests.get(resource, 0) for name, value in new.items())
            if gain <= 0:
                continue
            key, pods = (reported.namespace, resource), max(reported.pods, 1)
            whole_pod = gain + sum(each.amount(f"{resource}_request") or 0 for each in reported.usage)
            needed = self._requested[key] + gain * pods + whole_pod * math.ceil(pods * _SURGE)
            gains[key] = gain * pods
            for quota in self._judge.quotas_of(item):
                hard = [
                    parse_quantity(quota.spec.hard[name])
                    for name in (resource, f"requests.{resource}")
                    if name in quota.spec.hard
                ]
                if hard and needed > min(hard) and quota.covers(judged.workload.pod.spec, judged.decision.qos_after):
                    raise _Unsafe(
                        f"ResourceQuota {quoted(quota.metadata.name)} has no room for more {resource}. Raise it first."
                    )
        self._requested.update(gains)

    def _scalers(
        self, item: Item, workload: Workload, reported: _Reported, sizes: _Sizes
    ) -> list[tuple[Autoscaler, Item]]:
        written = [pair for pair in self._judge.autoscalers_of(item) if pair[0].scales(workload.kind, workload.name)]
        resources = {resource for _, resource in sizes}
        for live in self._report.autoscalers:
            metrics = [each.as_metric() for each in live.metrics]
            moving = [each for each in metrics if each.target.average_utilization and each.name in resources]
            if (live.namespace, live.workload) != (reported.namespace, workload.kind_and_name) or not moving:
                continue
            if live.scaled_object:
                raise _Unsafe(f"ScaledObject {quoted(live.scaled_object)} scales it. Change both together by hand.")
            own = [each for each, _ in written if each.metadata.name == live.name]
            if not own:
                raise _Unsafe(
                    f"Its HorizontalPodAutoscaler {quoted(live.name)} has to move with it, and is not among the inputs."
                )
            if any(each not in own[0].resource_metrics() for each in moving):
                raise _Unsafe(f"HorizontalPodAutoscaler {quoted(live.name)} is not as in the report. Make a new one.")
        return written


def _new_sizes(reported: _Reported, judged: Preview) -> _Sizes:
    """An injected sidecar is in the report, but not in the file."""
    blocks = {block.name: block for block in judged.decision.before}
    return {
        (usage.container, resource): Quantity(value)
        for usage in reported.usage
        for resource in COMPUTE_RESOURCES
        if usage.container in blocks and (value := usage.amount(f"recommended_{resource}"))
        if value != blocks[usage.container].requests.get(resource)
    }


def _check_that_report_is_current(reported: _Reported, judged: Preview) -> None:
    """The report saw the pod as the webhook left it, or else as it is written."""

    def matches(block: Block, usage: _Usage) -> bool:
        values = {f"{each}_request": block.requests.get(each) for each in COMPUTE_RESOURCES}
        values["memory_limit"] = block.limits.get(MEMORY)
        values |= {"cpu_limit": block.limits.get(CPU)} if usage.cpu_limit and CPU in block.limits else {}
        return all((value or None) == usage.amount(name) for name, value in values.items())

    for usage in reported.usage:
        own = [each for each in (*judged.decision.before, *judged.decision.after) if each.name == usage.container]
        if own and not any(matches(block, usage) for block in own):
            raise _Unsafe(
                f"The file gives {own[0].title} other sizes than the report saw. Deploy it, and make a new report."
            )


def _new_targets(scaler: Autoscaler, reported: _Reported, sizes: _Sizes) -> dict[tuple[str, str], int]:
    """By resource and container, the percentages under which it scales at the same usage as today."""
    targets = {}
    for metric in scaler.resource_metrics():
        counted = [each for each in reported.usage if metric.reads(each.container, each.role)]
        if not metric.target.average_utilization or not any((each.container, metric.name) in sizes for each in counted):
            continue
        old = [each.amount(f"{metric.name}_request") or 0 for each in counted]
        if not all(old):
            raise _Unsafe(
                f"A missing request has stopped its autoscaler {quoted(scaler.metadata.name)}, and one would start it."
            )
        new = sum(sizes.get((each.container, metric.name), value) for each, value in zip(counted, old, strict=True))
        targets[metric.name, metric.container] = moved_target(metric.target.average_utilization, sum(old), new)
    if (highest := max(targets.values(), default=0)) > HIGHEST_TARGET:
        raise _Unsafe(f"Its autoscaler would have to aim at {highest:,}% of the new request. Size the two by hand.")
    return targets


def _resized(pod: Pod, sizes: _Sizes) -> Pod:
    def resized(container: Any) -> Any:
        old = container.resources or Resources()
        new = {resource: value for (name, resource), value in sizes.items() if name == container.name}
        return msgspec.structs.replace(container, resources=Resources(old.requests | new, old.limits))

    containers, inits = (tuple(map(resized, each)) for each in (pod.spec.containers, pod.spec.init_containers))
    return Pod(pod.metadata, msgspec.structs.replace(pod.spec, containers=containers, init_containers=inits))


def _set_requests(template: JsonPath, sizes: _Sizes, manifest: Any) -> None:
    for key in ("initContainers", "containers"):
        for container in found_at(manifest, (*template, "spec", key)) or ():
            if new := {
                resource: value.text for (name, resource), value in sizes.items() if name == container.get("name")
            }:
                resources = container["resources"] = container.get("resources") or {}
                resources["requests"] = (resources.get("requests") or {}) | new


def _set_targets(targets: dict[tuple[str, str], int], manifest: Any) -> None:
    spec = manifest["spec"]
    if manifest["apiVersion"] == "autoscaling/v1":
        spec["targetCPUUtilizationPercentage"] = targets[CPU, ""]
        return
    usual = {"type": "Resource", "resource": {"name": CPU, "target": {"type": "Utilization", "averageUtilization": 80}}}
    spec["metrics"] = spec.get("metrics") or [usual]
    for each in spec["metrics"]:
        metric = each.get("resource") or each.get("containerResource") or {}
        key = metric.get("name", ""), metric.get("container", "")
        if key in targets and "averageUtilization" in metric["target"]:
            metric["target"]["averageUtilization"] = targets[key]
