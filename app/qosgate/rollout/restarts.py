"""The part of a step that begins restarts and follows them. A workload is done only when its pods show it."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from qosgate.rollout.budgets import why_over_budget
from qosgate.rollout.harm import new_symptom, put_back
from qosgate.rollout.observed import SeenPod, SeenWorkload
from qosgate.rollout.progress import Progress
from qosgate.rollout.state import BeginRestart, PutBack, Restart, Step, TakeBackRestart

NOT_AVAILABLE = "it is not fully available"

_AVAILABLE_SECONDS = 30
_MOST_ATTEMPTS = 5


def why_never(workload: SeenWorkload, downtimes: Collection[str]) -> str | None:
    """Why it is not restarted, however long one waits."""
    if workload.why_left or workload.name in downtimes:
        return workload.why_left
    return workload.disruption.downtime and f"{workload.disruption.downtime}, which takes --allow-downtime"


def take_up_restarts(step: Step) -> None:
    """Those of a run that was interrupted."""
    observed = step.observed
    for name in (observed.namespace.progress or Progress()).watching:
        if (workload := observed.workloads.get(name)) is None:
            continue
        old_pods = {pod.uid for pod in observed.pods_of(name) if not pod.was_patched_at_birth}
        if step.is_held(name):
            step.state.put_backs[name] = PutBack(step.now, old_pods)
        else:
            step.state.restarts[name] = Restart(None, None, old_pods, {*workload.failed_creates}, step.now, True)
            step.state.touched.add(name)


def begin_restarts(step: Step) -> None:
    state, goal, observed = step.state, step.goal, step.observed
    for name, workload in observed.workloads.items():
        is_dealt_with = (
            name in state.restarts or name in state.restarted or name in state.left or name in state.failures
        )
        is_agreed = goal.touches(name) and (goal.restarts is None or name in goal.restarts)
        pods = observed.pods_of(name)
        if is_dealt_with or not is_agreed or not any(map(step.needs_replacing, pods)):
            continue
        if goal.is_start and step.is_held(name):
            continue
        step.is_busy = True
        if len(state.restarts) >= goal.pace.at_once or observed.is_measuring or name in state.put_backs:
            continue
        if why := why_never(workload, goal.downtimes):
            _leave(step, name, why)
        elif state.attempts.get(name, 0) >= _MOST_ATTEMPTS:
            _leave(step, name, "it keeps changing, or the API server keeps failing its restart")
        elif why := why_over_budget(workload, observed) if observed.is_available(workload) else NOT_AVAILABLE:
            # It may only be scaling, or sharing its budget with one that we are restarting.
            since = state.unavailable_since.setdefault(name, step.now)
            if state.restarts:
                state.unavailable_since[name] = step.now
            elif step.now - since >= min(_AVAILABLE_SECONDS, goal.pace.timeout_seconds):
                _leave(step, name, why)
        elif not why_over_budget(workload, observed, state.restarts):
            _begin(step, workload, pods)


def follow_restarts(step: Step) -> None:
    for name, restart in list(step.state.restarts.items()):
        if _follow(step, name, restart):
            step.state.restarts.pop(name, None)
        else:
            step.is_busy = True


def _begin(step: Step, workload: SeenWorkload, pods: Sequence[SeenPod]) -> None:
    state, stamp = step.state, f"{datetime.fromtimestamp(step.now, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    old_pods = {pod.uid for pod in pods}
    state.restarts[workload.name] = Restart(stamp, workload.stamp, old_pods, {*workload.failed_creates}, step.now)
    state.attempts[workload.name] = state.attempts.get(workload.name, 0) + 1
    state.touched.add(workload.name)
    step.actions.append(BeginRestart(workload, stamp, pods if workload.disruption.is_by_deletion else ()))


def _leave(step: Step, name: str, why: str) -> bool:
    step.state.left[name] = why
    step.news.append(f"{name} is left: {why}.")
    return True


def _follow(step: Step, name: str, restart: Restart) -> bool:
    """Whether it has ended."""
    observed = step.observed
    if (workload := observed.workloads.get(name)) is None:
        return _leave(step, name, "it has been deleted")
    pods = observed.pods_of(name)
    if not restart.is_begun:
        if why := observed.refusals.get(name):
            return _leave(step, name, why)
        is_deleting = workload.disruption.is_by_deletion and not restart.old_pods <= {pod.uid for pod in pods}
        if not (is_deleting or workload.stamp == restart.stamp or (name, restart.stamp) in observed.accepted):
            return True  # It had changed since the look, so it waits for its turn again.
        restart.is_begun = True
        step.news.append(f"{name} is restarting.")
    if workload.why_left:
        return _leave(step, name, f"{workload.why_left}, as of the middle of its restart")
    if step.goal.is_start and step.is_held(name):
        return _leave(step, name, "somebody has put it back")
    new_pods = [pod for pod in pods if pod.uid not in restart.old_pods]
    return _has_failed(step, workload, restart, new_pods) or _has_settled(step, workload, restart, new_pods)


def _has_failed(step: Step, workload: SeenWorkload, restart: Restart, new_pods: Sequence[SeenPod]) -> bool:
    name, is_start = workload.name, step.goal.is_start
    for key, message in workload.failed_creates.items():
        if key not in restart.old_events:
            return _end_badly(step, workload, restart, f"a pod could not be created: {message}", may_be_ours=is_start)
    for pod in new_pods:
        if symptom := new_symptom(step, pod):
            may_be_ours = is_start and pod.is_patched and symptom.kind != "unrelated"
            return _end_badly(step, workload, restart, symptom.words, may_be_ours=may_be_ours)
        # It is still followed, since its controller goes on.
        if step.needs_replacing(pod):
            step.fail(name, f"the webhook {'did not patch' if is_start else 'patched'} its new pod {pod.name}")
    ready = sum(pod.is_ready for pod in new_pods)
    if ready > restart.most_ready:
        restart.most_ready, restart.progressed_at = ready, step.now
        step.news.append(f"{name}: {ready:,} of {workload.replicas:,} new pods are ready.")
    if restart.calm_since or step.now - restart.progressed_at <= step.goal.pace.timeout_seconds:
        return False
    if unscheduled := [pod.name for pod in new_pods if pod.is_unscheduled]:
        why = f"no node has room for its new pod {unscheduled[0]}, which has nothing to do with limits"
        return _end_badly(step, workload, restart, why, may_be_ours=False)
    may_be_ours = is_start and any(pod.is_patched and not pod.is_ready for pod in new_pods)
    why = f"it is stuck with {ready:,} of {workload.replicas:,} new pods ready"
    return _end_badly(step, workload, restart, why, may_be_ours=may_be_ours)


def _end_badly(step: Step, workload: SeenWorkload, restart: Restart, why: str, *, may_be_ours: bool) -> bool:
    if may_be_ours:
        put_back(step, workload.name, why)
        return True
    step.fail(workload.name, why)
    # A Deployment then drops the new pods, and keeps those that it had.
    is_ours = restart.stamp is not None and workload.stamp == restart.stamp
    if is_ours and workload.name.startswith("Deployment/") and not restart.most_ready:
        step.actions.append(TakeBackRestart(workload, restart.earlier_stamp))
    return True


def _has_settled(step: Step, workload: SeenWorkload, restart: Restart, new_pods: Sequence[SeenPod]) -> bool:
    name, crashes = workload.name, sum(each.restarts for pod in new_pods for each in pod.symptoms)
    if not step.observed.is_available(workload) or crashes > restart.crashes:
        restart.calm_since, restart.crashes = None, crashes
        return False
    pods = step.observed.pods_of(name)
    if name in step.state.failures:
        return True
    if unchanged := [pod.name for pod in pods if step.needs_replacing(pod)]:
        if restart.stamp is not None:
            is_synced = workload.stamp != restart.stamp and not workload.disruption.is_by_deletion
            cause = (
                "something, such as a GitOps sync, has taken its restart back" if is_synced else "it has come to rest"
            )
            step.fail(name, f"{cause}, and its pod {unchanged[0]} is as it was")
        return True
    restart.calm_since = restart.calm_since or step.now
    if step.now - restart.calm_since < step.goal.pace.healthy_seconds:
        return False
    step.state.restarted.add(name)
    if step.goal.is_start and not any(pod.is_patched for pod in pods):
        return _leave(step, name, "it is restarted, but its pods have come to keep their limits. See qosgate explain")
    step.news.append(f"{name} is restarted and healthy.")
    return True
