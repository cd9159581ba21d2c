"""The part of a step that raises limits in place, and gives them back."""

from qosgate.rollout.observed import Resize, SeenPod
from qosgate.rollout.state import ResizePod, Step

_MOST_IN_A_STEP = 100  # So that no look is old by the time that it is acted on.
_ACCEPT_SECONDS = 30
_APPLY_SECONDS = 120


def resize_pods(step: Step, *, may_raise: bool) -> None:
    """A resize is over when the pod's status shows it, not its spec."""
    state, waiting, asked = step.state, dict[str, float](), 0
    for pod in step.observed.pods:
        if step.is_held(pod.workload) and pod.uid not in state.restoring:
            state.restoring.add(pod.uid)
            state.resizing.pop(pod.uid, None)
            state.given_up.pop(pod.uid, None)
        resize = _wanted(step, pod, may_raise)
        if resize is None and not (pod.unapplied and _is_ours(step, pod)):
            continue
        step.is_busy = True
        if resize and asked == _MOST_IN_A_STEP:
            waiting[pod.uid] = step.now
            continue
        since = state.resizing.get(pod.uid, step.now)
        if step.now - since > min(_ACCEPT_SECONDS if resize else _APPLY_SECONDS, step.goal.pace.timeout_seconds):
            state.given_up[pod.uid] = pod.unapplied or "something keeps taking its resize back"
            continue
        waiting[pod.uid], state.resized_at = since, step.now
        if resize:
            step.actions.append(ResizePod(pod, resize))
            state.touched.add(pod.workload)
            asked += 1
    if state.resizing and not waiting and step.goal.is_start and state.stopped is None:
        raised = sum(pod.is_raised_in_place for pod in step.observed.pods)
        step.news += [f"Pods that run with limits raised in place: {raised:,}."] if raised else []
    state.resizing = waiting


def _wanted(step: Step, pod: SeenPod, may_raise: bool) -> Resize | None:
    goal, state = step.goal, step.state
    if step.is_held(pod.workload) if goal.is_start else goal.touches(pod.workload):
        return pod.restoring if step.can_restore(pod) else None
    is_wanted = goal.is_start and goal.touches(pod.workload) and not state.is_restarting
    return pod.raising if is_wanted and may_raise and step.may_resize(pod) else None


def _is_ours(step: Step, pod: SeenPod) -> bool:
    """Also where an earlier run asked for it."""
    if pod.uid in step.state.given_up:
        return False
    return pod.uid in step.state.resizing or (step.goal.touches(pod.workload) and not step.state.is_relieved)
