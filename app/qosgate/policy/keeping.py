"""The reasons for which a whole pod keeps its CPU limits."""

from collections.abc import Iterator

from qosgate.pods.pod import CPU
from qosgate.pods.qos import QosClass, qos_class
from qosgate.pods.quantity import UNIT
from qosgate.policy.decision import quoted
from qosgate.policy.evaluation import Evaluation, Obstacle
from qosgate.policy.guards import against_any_change

OPT_OUT_ANNOTATION = "qosgate.io/keep-cpu-limit"

_GUARANTEED = "rules.cpuLimit.guaranteed"
_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")


def against_removal(evaluation: Evaluation) -> Iterator[Obstacle]:
    pod, rule = evaluation.pod, evaluation.rules.cpu_limit
    qos = qos_class(evaluation.blocks)
    if obstacle := _guaranteed(evaluation, qos):
        yield obstacle
    if evaluation.namespace.limit_ranges and (obstacle := _limit_ranges(evaluation)):
        yield obstacle
    # Scopes are judged on the patched pod, which is no more and no less BestEffort: its requests stay.
    if quotas := [
        quoted(quota.metadata.name)
        for quota in evaluation.namespace.quotas
        if quota.counts("limits", CPU) and quota.covers(pod.spec, qos)
    ]:
        names = " and ".join(sorted(quotas))
        yield Obstacle("quota", f"ResourceQuota {names} would refuse the pod; drop limits.cpu from spec.hard")
    yield from against_any_change(evaluation)
    if (runtime_class := pod.spec.runtime_class_name) and runtime_class not in rule.runtime_classes:
        yield Obstacle(
            "runtime-class",
            f"RuntimeClass {quoted(runtime_class)} may size a VM from it; if not, add it to "
            "rules.cpuLimit.runtimeClasses",
            "rules.cpuLimit.runtimeClasses",
        )
    if (pod.spec.os and pod.spec.os.name == "windows") or "windows" in map(pod.spec.node_selector.get, _OS_LABELS):
        yield Obstacle("windows", "on Windows it is the only CPU control; to do without, remove it from the workload")
    if rule.allow_opt_out and (why := pod.metadata.annotations.get(OPT_OUT_ANNOTATION)) is not None:
        yield Obstacle(
            "opt-out",
            f"the pod opts out with {quoted(why)}; drop the annotation {OPT_OUT_ANNOTATION} "
            "(rules.cpuLimit.allowOptOut)",
            "rules.cpuLimit.allowOptOut",
        )


def _guaranteed(evaluation: Evaluation, qos: QosClass) -> Obstacle | None:
    setting = evaluation.rules.cpu_limit.guaranteed
    if qos == "BestEffort":
        # Some versions let an empty spec.resources hide Guaranteed containers, and others do not.
        qos = qos_class(evaluation.containers)
    # A resize cannot change the class, so the running pod, which lacks this limit, is not Guaranteed.
    if qos != "Guaranteed" or setting == "remove" or evaluation.previous is not None:
        return None
    whole = next((each for each in evaluation.blocks if each.requests.get(CPU, 1) % UNIT == 0), None)
    if whole is not None:
        return Obstacle(
            "guaranteed",
            f"the pod is Guaranteed and {whole.title} may hold exclusive cores; {_GUARANTEED}: remove releases it",
            _GUARANTEED,
        )
    if setting == "keep":
        return Obstacle(
            "guaranteed",
            f"the pod is Guaranteed and would lose its OOM protection; {_GUARANTEED}: removeFractional releases it",
            _GUARANTEED,
        )
    return None


def _limit_ranges(evaluation: Evaluation) -> Obstacle | None:
    remedies = []
    for limit_range in evaluation.namespace.limit_ranges:
        keys = limit_range.keys_needing_limit(CPU)
        # In a resize the default is the very limit that has to go again, and reinvocation sees to that.
        if evaluation.previous is None and limit_range.has_default_limit(CPU):
            keys.append("default")
        if keys:
            dropped = " and ".join(f"{key}.cpu" for key in keys)
            remedies.append(f"{dropped} from LimitRange {quoted(limit_range.metadata.name)}")
    if not remedies:
        return None
    return Obstacle("limit-range", f"the pod would be refused or given another; drop {', and '.join(sorted(remedies))}")
