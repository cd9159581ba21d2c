"""What can be said of a workload and of a namespace, by the pods that were last seen and by nothing else."""

from typing import Literal, NamedTuple

from qosgate.rollout.budgets import why_over_budget
from qosgate.rollout.observed import Observed, SeenWorkload
from qosgate.rollout.progress import MODE_LABEL, Progress
from qosgate.rollout.restarts import NOT_AVAILABLE, why_never
from qosgate.rollout.state import State


class Standing(NamedTuple):
    name: str
    state: Literal["patched", "raised", "waiting", "left", "restarting", "put back"]
    why: str = ""
    is_held: bool = False


def why_not_restarted(workload: SeenWorkload, observed: Observed, *, allows_downtime: bool = False) -> str | None:
    if why := why_never(workload, [workload.name] if allows_downtime else []):
        return why
    return why_over_budget(workload, observed) if observed.is_available(workload) else NOT_AVAILABLE


def standing_of(workload: SeenWorkload, observed: Observed) -> Standing | None:
    """None if a rollout does not concern it."""
    name, pods, progress = workload.name, observed.pods_of(workload.name), observed.namespace.progress or Progress()
    if (why := observed.namespace.holds.get(name)) is not None:
        return Standing(name, "put back", why, is_held=True)
    if name in progress.watching:
        return Standing(name, "restarting", "a rollout is watching it, or was interrupted")
    if name in progress.put_back and not any(pod.is_patched for pod in pods):
        return Standing(name, "put back", progress.put_back[name])
    if lacking := [pod for pod in pods if pod.lacks_a_change]:
        why = why_not_restarted(workload, observed) or ""
        if all(pod.old_limits and not pod.unapplied for pod in lacking):
            return Standing(name, "raised", why)
        return Standing(name, "left" if why else "waiting", why)
    if any(pod.is_patched for pod in pods):
        is_at_birth = any(pod.was_patched_at_birth for pod in pods)
        return Standing(name, "patched" if is_at_birth else "raised")
    return None


def why_unfinished(state: State, observed: Observed) -> str | None:
    """None only if all that the run set out to do is seen to be so."""
    goal = state.goal
    if state.stopped or state.failures:
        return state.stopped or f"{min(state.failures)} failed"
    if observed.is_patching is not None and observed.is_patching != goal.is_start:
        return f"the webhook {'does not patch' if goal.is_start else 'still patches'} its new pods"
    if goal.is_start and not observed.is_enforced:
        return f"something has changed its label {MODE_LABEL}, as a GitOps sync does. Commit the label first"
    for pod in observed.pods:
        if goal.touches(pod.workload) and pod.unapplied and pod.uid in state.given_up:
            return f"pod {pod.name} does not have its new limit, since {pod.unapplied}"
        if goal.is_start and pod.workload in state.restarted and pod.lacks_a_change:
            return f"pod {pod.name} runs unpatched"
        if not goal.is_start and goal.touches(pod.workload) and (pod.is_patched or pod.unapplied):
            return f"pod {pod.name} still runs patched"
    return None
