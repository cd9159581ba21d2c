"""A workload's containers, each with what it declares, what it used, and what the policy does to its limit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from qosgate.engine.decision import LimitFate
from qosgate.engine.quota_file import mounted_file
from qosgate.kube.blocks import Block, Role, blocks_of, pod_level
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.pod import CPU, MEMORY
from qosgate.kube.quantity import UNIT, Quantity
from qosgate.kube.running import RunningPod
from qosgate.patching.record import is_patched, read_record
from qosgate.preview.workload import Preview
from qosgate.usage.advice import (
    NOT_ENOUGH_DATA,
    Recommendation,
    Situation,
    calm_since,
    hint_about_minimum,
    recommend,
    warnings_about,
)
from qosgate.usage.comparison import (
    QUOTA_ROUNDING,
    Comparison,
    around_first_freed,
    around_own_limit,
    around_raise,
    moment_freed,
    unmeasured,
    whole_side,
)
from qosgate.usage.fates import Fate, fate_of
from qosgate.usage.history import History, Run
from qosgate.usage.jvms import line_naming_jvm
from qosgate.usage.pods import WorkloadKey
from qosgate.usage.sizing import Declared, Measured, Severity, Sizing, measure, severity_of

_UNTIL_SCRAPED = timedelta(minutes=15)


@dataclass
class ContainerUsage:
    name: str
    role: Role
    declared: Declared
    measured: Measured
    before: Measured | None
    """In the window that is compared to."""
    recommended: Recommendation
    fate: LimitFate | None
    """None with no limit."""
    is_raised: bool
    limit_fate: str
    """Both in words."""
    why_kept: Sequence[str]
    """Each a sentence with its remedy."""
    warnings: list[str]
    runs: Mapping[str, Run]
    jvm_line: str | None
    """For the policy, where its metrics show a JVM that qosgate does not take for one."""
    comparison: Comparison | None

    @property
    def throttle_ratio_now(self) -> float | None:
        """Since the rollout, where that can be told. None with no limit."""
        if not self.declared.cpu_limit:
            return None
        since = self.comparison.after.throttle_ratio if self.comparison else None
        return self.measured.throttle_ratio if since is None else since

    @property
    def severity_now(self) -> Severity | None:
        return severity_of(self.throttle_ratio_now)

    @property
    def throttled_cores(self) -> float:
        """Its use, times the share of it that meets the limit: a measure of how much work is held up."""
        return (self.throttle_ratio_now or 0) * self.measured.cores_in_all


@dataclass(frozen=True)
class WorkloadUsage:
    preview: Preview
    pods: Sequence[RunningPod]
    containers: list[ContainerUsage]
    team: str = ""

    @property
    def is_rolled_back(self) -> bool:
        """Whether some pod has been given back the limits that qosgate had changed."""
        return any((record := read_record(pod)) and record.cpu_limits() and not is_patched(pod) for pod in self.pods)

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


def containers_of(
    preview: Preview,
    pods: Sequence[RunningPod],
    histories: Sequence[History],
    sizing: Sizing,
    vertical_scaler: str | None,
) -> Iterator[ContainerUsage]:
    """`histories` holds the window's, if there is a Prometheus, and then the one that it is compared to."""
    (history, earlier, *_), workload, decision = (*histories, None, None), preview.workload, preview.decision
    blocks = blocks_of(workload.pod.spec) if pods else _as_it_last_ran(preview, history)
    _note_kills(pods, (workload.kind, workload.name), histories)
    killed = {
        name
        for pod in pods
        for name, moment in pod.oom_kills()
        if history is None or moment is None or history.window.start <= moment <= history.window.end
    }
    is_sized_as_a_whole = bool((whole := pod_level(blocks)) and whole.requests)
    for block in blocks:
        key = workload.namespace, (workload.kind, workload.name), block.name or ""
        by_pod, step = (history.of(*key), history.window.step) if history else ({}, 0)
        if block.container is None or (block.role == "init container" and not by_pod):
            continue
        runs, limit = by_pod.values(), cpu_limit_in_effect(block, blocks)
        values = block.requests.get(CPU), limit, block.requests.get(MEMORY), block.limits.get(MEMORY)
        declared = Declared(*(value / UNIT if value else None for value in values))
        measured = measure(runs, step, oom_killed=block.name in killed, has_limit=bool(limit))
        fate = fate_of(preview, block, declared.cpu_limit)
        if not limit and any(run.periods for run in runs):
            fate = Fate(None, "limit removed")
        warnings, recommended = warnings_about(None if is_sized_as_a_whole else declared, measured), Recommendation()
        if history and history.is_from_kubelets:
            recommended = Recommendation(advice=NOT_ENOUGH_DATA)
        elif history:
            calm = calm_since(runs, step, sizing) if limit else None
            if calm is not None and not is_sized_as_a_whole:
                warnings = warnings_about(declared, replace(measured, throttle_ratio=0))
            situation = Situation(
                fate.step == "kept" or fate.raised_from is not None,
                decision.qos_after == "Guaranteed",
                workload.kind in ("Job", "CronJob"),
                _pods_without_data(block, pods, by_pod, history) if by_pod or _is_known(pods, history) else (),
                calm,
                _ruled_out(key[:2] in history.incomplete, is_sized_as_a_whole, vertical_scaler),
            )
            recommended = recommend(declared, runs, measured, situation, step, sizing)
            if not limit and (file := mounted_file(block.container)):
                warnings += filter(None, [hint_about_minimum(file.cpu / UNIT, runs, step)])
        freed = _freed_among_limited(block, pods, by_pod)
        if 0 < sum(len(run.oom_kills) for run in freed) == sum(len(run.oom_kills) for run in runs):
            warnings = ["It was OOM-killed only in pods that have lost their CPU limit."]
            recommended = Recommendation(advice="Find out why before you free its other pods.")
        is_incomplete = any(each.is_from_kubelets or key[:2] in each.incomplete for each in histories)
        yield ContainerUsage(
            block.container.name,
            block.role,
            declared,
            measured,
            measure(earlier.of(*key).values(), earlier.window.step) if earlier else None,
            recommended,
            fate.step,
            fate.raised_from is not None,
            fate.words,
            fate.why_kept,
            warnings,
            by_pod,
            line_naming_jvm(preview, block) if any(run.has_jvm_metrics for run in runs) else None,
            None
            if is_incomplete
            else _comparison([(each, each.of(*key)) for each in histories], fate, freed, has_limit=bool(limit)),
        )


def _as_it_last_ran(preview: Preview, history: History | None) -> list[Block]:
    """For a workload with no pod. That is its next pod, unless history has only ever seen it with its limit."""
    decision, workload, blocks = preview.decision, preview.workload, []
    for before, after in zip(decision.before, decision.after, strict=True):
        by_pod = history.of(workload.namespace, (workload.kind, workload.name), before.name or "") if history else {}
        was_limited = any(run.periods for run in by_pod.values()) and moment_freed(by_pod.values()) is None
        authors = before.limits.get(CPU, 0) / UNIT + QUOTA_ROUNDING
        was_raised = CPU in after.limits and any(cores > authors for run in by_pod.values() for cores in run.limits)
        is_unseen = was_limited and not was_raised and before.limits.get(CPU) != after.limits.get(CPU)
        blocks.append(before if decision.mode != "enforce" or is_unseen else after)
    return blocks


def _freed_among_limited(block: Block, pods: Sequence[RunningPod], runs: Mapping[str, Run]) -> list[Run]:
    """Of the patched pods in which it has no limit, if it still has one in others."""
    freed, has_limited = [], False
    for pod in pods:
        blocks = blocks_of(pod.spec)
        own = next((each for each in blocks if each.name == block.name), None)
        if own and cpu_limit_in_effect(own, blocks):
            has_limited = True
        elif own and is_patched(pod) and (run := runs.get(pod.metadata.name)) and run.cpu_points:
            freed.append(run)
    return freed if has_limited else []


def _note_kills(pods: Sequence[RunningPod], workload: WorkloadKey, histories: Sequence[History]) -> None:
    """A pod's own status dates its last kill, which the store may know nothing of."""
    for history in histories:
        for pod in pods:
            for container, moment in pod.oom_kills():
                run = history.of(pod.metadata.namespace, workload, container).get(pod.metadata.name)
                if run and not run.oom_kills and moment and history.window.start <= moment <= history.window.end:
                    run.oom_kills = [max(history.window.point_of(moment), 0)]


def _comparison(
    found: Sequence[tuple[History, Mapping[str, Run]]], fate: Fate, freed: Sequence[Run], *, has_limit: bool
) -> Comparison | None:
    match found:
        case [(history, runs)] if freed:
            return around_first_freed(runs.values(), freed, history.window)
        case [(history, runs)] if fate.raised_from:
            return around_raise(runs.values(), fate.raised_from, history.window)
        case [(history, runs)] if not has_limit and (point := moment_freed(runs.values())) is not None:
            return around_own_limit(runs.values(), point, history.window)
        case [(history, runs), (earlier, old_runs)] if runs or old_runs:
            # With no such series at all, it is not known to have had none.
            had_limit = any(run.periods for run in old_runs.values()) or (has_limit and not earlier.counts_periods)
            before = whole_side(old_runs.values(), earlier.measured, has_limit=had_limit)
            after = whole_side(runs.values(), history.measured, has_limit=has_limit)
            nothing = unmeasured(has_limit=has_limit)
            return Comparison(earlier.window.end, before if old_runs else nothing, after if runs else nothing)
    return None


def _ruled_out(is_incomplete: bool, is_sized_as_a_whole: bool, vertical_scaler: str | None) -> str:
    if is_incomplete:
        return "Prometheus did not answer."
    if vertical_scaler:
        return f"{vertical_scaler}, so there is no suggestion."
    return "The pod is sized by spec.resources, so there is no suggestion." if is_sized_as_a_whole else ""


def _is_known(pods: Sequence[RunningPod], history: History) -> bool:
    return any(pod.metadata.name in history.known_pods.get(pod.metadata.namespace, ()) for pod in pods)


def _pods_without_data(
    block: Block, pods: Sequence[RunningPod], runs: Mapping[str, Run], history: History
) -> list[str]:
    """Of those that ought to have some. A suggestion for the rest could be far too small for them."""

    def is_due(pod: RunningPod) -> bool:
        has_it = any(each.name == block.name for each in (*pod.spec.containers, *pod.spec.init_containers))
        created = datetime.fromisoformat(pod.metadata.creation_timestamp or history.window.end.isoformat())
        is_old = pod.status.phase == "Running" and created < history.window.end - _UNTIL_SCRAPED
        return has_it and (is_old or _is_known([pod], history))

    if block.role == "init container":
        return []
    return sorted(pod.metadata.name for pod in pods if pod.metadata.name not in runs and is_due(pod))
