"""A workload's containers, each with what it declares, what it used, and what the policy does to its limit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from qosgate.kube.blocks import Block, blocks_of, pod_level
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.pod import CPU, MEMORY
from qosgate.kube.quantity import UNIT, Quantity
from qosgate.kube.running import RunningPod
from qosgate.preview.workload import Preview
from qosgate.usage.history import History, Run
from qosgate.usage.sizing import Declared, Measured, Recommendation, Sizing, measure, recommend, warnings_about

WOULD_BE_REMOVED = "would be removed"


@dataclass(frozen=True)
class ContainerUsage:
    name: str
    declared: Declared
    measured: Measured
    before: Measured | None
    """In the window that is compared to."""
    recommended: Recommendation
    limit_fate: str
    warnings: list[str]
    runs: Mapping[str, Run]


@dataclass(frozen=True)
class WorkloadUsage:
    preview: Preview
    pods: Sequence[RunningPod]
    containers: list[ContainerUsage]

    def right_sized(self, blocks: Sequence[Block]) -> list[Block]:
        """With the recommended requests, where there are any."""
        advice = {each.name: each.recommended for each in self.containers}
        resized = []
        for block in blocks:
            recommended = advice.get(block.name or "", Recommendation())
            for resource, value in ((CPU, recommended.cpu), (MEMORY, recommended.memory)):
                if value is not None:
                    block = block.with_value("requests", resource, Quantity(round(value * UNIT)))
            resized.append(block)
        return resized


def workload_usage(
    preview: Preview, pods: Sequence[RunningPod], history: History | None, earlier: History | None, sizing: Sizing
) -> WorkloadUsage:
    return WorkloadUsage(preview, pods, list(_containers(preview, pods, history, earlier, sizing)))


def _containers(
    preview: Preview, pods: Sequence[RunningPod], history: History | None, earlier: History | None, sizing: Sizing
) -> Iterator[ContainerUsage]:
    workload = preview.workload
    blocks = blocks_of(workload.pod.spec)
    killed = {
        name
        for pod in pods
        for name, moment in pod.oom_kills()
        if history is None or moment is None or history.window.start <= moment <= history.window.end
    }
    is_sized_as_a_whole = bool((whole := pod_level(blocks)) and whole.requests)
    for block in blocks:
        if block.name is None:
            continue
        key = workload.namespace, (workload.kind, workload.name), block.name
        runs, step = (history.of(*key), history.window.step) if history else ({}, 0)
        if block.role == "init container" and not runs:
            continue
        limit = cpu_limit_in_effect(block, blocks)
        values = block.requests.get(CPU), limit, block.requests.get(MEMORY), block.limits.get(MEMORY)
        declared = Declared(*(value / UNIT if value else None for value in values))
        measured = measure(runs.values(), step, oom_killed=block.name in killed)
        recommended = recommend(declared, runs.values(), measured, step, sizing) if history else Recommendation()
        if recommended.cpu and not recommended.advice and preview.decision.qos_after == "Guaranteed":
            recommended = replace(
                recommended, advice="Set the limits to the same values, so that the pod stays Guaranteed."
            )
        if is_sized_as_a_whole and recommended.cpu:
            recommended = Recommendation(advice="The pod is sized by spec.resources, so there is no suggestion.")
        if history and key[:2] in history.incomplete:
            recommended = Recommendation(advice="Prometheus did not answer.")
        yield ContainerUsage(
            block.name,
            declared,
            measured,
            measure(earlier.of(*key).values(), earlier.window.step) if earlier else None,
            recommended,
            _limit_fate(preview, block)
            if limit
            else "no limit"
            if measured.throttle_ratio is None
            else "limit removed",
            warnings_about(None if is_sized_as_a_whole else declared, measured),
            runs,
        )


def _limit_fate(preview: Preview, block: Block) -> str:
    """A container with no limit of its own shares the fate of the pod's."""
    names = {block.name} if block.limits.get(CPU) else {block.name, None}
    about_it = [
        each
        for each in preview.decision.findings
        if (each.rule == "cpuLimit" and each.container in names) or each.rule == "policy"
    ]
    if any(each.outcome == "changed" for each in about_it):
        return WOULD_BE_REMOVED
    if not about_it:
        return f"kept: cpuLimit.action is {preview.decision.policy.rules.cpu_limit.action}"
    outcome = "denied" if about_it[0].outcome == "denied" else "kept"
    return f"{outcome}: {', '.join(dict.fromkeys(each.reason.code for each in about_it))}"
