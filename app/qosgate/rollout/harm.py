"""The part of a step that looks for harm, to a workload or to its neighbours, and puts back what has done it."""

from qosgate.kube.symptoms import LATELY_SECONDS, Symptom
from qosgate.rollout.observed import Alarm, SeenPod
from qosgate.rollout.state import DeletePod, PutBack, Step

_HOLD_SECONDS = 1  # For the webhook to learn of a hold. A pod that it patches all the same is put back in its turn.


def look_for_harm(step: Step) -> None:
    state, observed = step.state, step.observed
    if state.known_crashes is None:
        _take_baseline(step)
    alarms, state.alarms_seen = observed.alarms[state.alarms_seen :], len(observed.alarms)
    for pod in observed.pods:
        if not step.goal.is_start:
            # With no resize to help it, only a new pod gets a workload out of a crash that the patch has caused.
            if step.goal.touches(pod.workload) and _is_broken(pod) and step.needs_replacing(pod):
                _await_recovery(step, pod.workload, {each.uid for each in observed.pods_of(pod.workload)})
        elif pod.is_patched and pod.workload in state.touched and not step.is_held(pod.workload):
            symptom = new_symptom(step, pod)
            if symptom and symptom.kind != "unrelated":
                put_back(step, pod.workload, symptom.words)
    for alarm in alarms:
        for pod in observed.pods:
            if (
                step.goal.is_start
                and pod.node == alarm.node
                and not step.is_held(pod.workload)
                and (share := _part_in(step, alarm, pod))
            ):
                put_back(step, pod.workload, f"{alarm.words}, and its pod {pod.name} {share}")


def new_symptom(step: Step, pod: SeenPod) -> Symptom | None:
    """One that has come since the run began, and is not the container's habit."""
    known = (step.state.known_crashes or {}).get(pod.uid)
    for each in pod.symptoms:
        is_habit = (pod.workload, each.container) in step.state.habits
        if known is None:
            if each.kind != "crash" or not is_habit:
                return each
        elif each.restarts > known.get(each.container, -1) and not is_habit:
            return each
    return None


def put_back(step: Step, workload: str, why: str) -> None:
    """The hold makes `resizes` give its limits back, and the webhook leave its next pods alone."""
    step.fail(workload, why)
    step.state.holds[workload] = why
    restart = step.state.restarts.pop(workload, None)
    step.state.put_backs[workload] = PutBack(step.now, restart.old_pods if restart else None)
    if workload in step.state.restarted:
        step.state.put_backs[workload].old_pods = set()


def follow_put_backs(step: Step) -> None:
    for name, each in list(step.state.put_backs.items()):
        if ending := _follow(step, name, each):
            step.news.append(f"{name} {ending}.")
            del step.state.put_backs[name]
            step.state.recovered.add(name)
        else:
            step.is_busy = True


def _follow(step: Step, name: str, put_back: PutBack) -> str | None:
    """How it has ended, once it has."""
    observed, pace = step.observed, step.goal.pace
    pods, workload = observed.pods_of(name), observed.workloads.get(name)
    is_overdue = step.now - put_back.since > pace.timeout_seconds
    is_awaited = any(pod.unapplied or step.can_restore(pod) for pod in pods if pod.uid not in step.state.given_up)
    if step.goal.is_start and observed.hold_on(name) is None and not is_overdue:
        return None
    if put_back.old_pods is None or workload is None:
        return None if is_awaited and not is_overdue else _still_patched(step, name) or "has its limits again"
    for pod in pods:
        is_ours = pod.uid not in put_back.old_pods
        # A pin cannot be taken out of a pod, and a StatefulSet never replaces one that is not ready.
        is_doomed = _is_broken(pod) or (
            is_ours and pod.was_patched_at_birth and not pod.is_ready and not pod.is_unscheduled
        )
        if is_doomed and not workload.why_left and step.now - put_back.since >= _HOLD_SECONDS:
            step.actions.append(DeletePod(pod))
        elif is_ours and not pod.was_patched_at_birth and (symptom := new_symptom(step, pod)):
            return f"fails unpatched too: {symptom.words}. Look into it now"
    if is_awaited or not observed.is_available(workload):
        put_back.calm_since = None
        return "has not recovered. Look into it now" if is_overdue else None
    put_back.calm_since = put_back.calm_since or step.now
    if step.now - put_back.calm_since < pace.healthy_seconds:
        return None
    return _still_patched(step, name) or "has its limits again, and is healthy"


def _still_patched(step: Step, workload: str) -> str | None:
    lacking = [pod.name for pod in step.observed.pods_of(workload) if pod.is_patched or pod.unapplied]
    return f"still runs patched in {len(lacking):,} of its pods, such as {lacking[0]}" if lacking else None


def _await_recovery(step: Step, workload: str, old_pods: set[str]) -> None:
    is_ours = (seen := step.observed.workloads.get(workload)) is not None and not seen.why_left
    may_restart = step.state.is_restarting and (step.goal.restarts is None or workload in step.goal.restarts)
    if is_ours and may_restart and workload not in step.state.recovered:
        step.state.put_backs.setdefault(workload, PutBack(step.now, old_pods))


def _is_broken(pod: SeenPod) -> bool:
    """Any other pod that is not ready may be busy recovering."""
    is_down = any(each.is_down and each.kind != "unrelated" for each in pod.symptoms)
    return pod.was_patched_at_birth and is_down and not pod.is_ready


def _part_in(step: Step, alarm: Alarm, pod: SeenPod) -> str | None:
    """How a pod on that node may have caused it."""
    if not pod.old_limits or alarm.victim == (step.goal.namespace, pod.workload):
        return None
    if alarm.victim is None:
        return "runs there without its old limit"
    for container, limit in pod.old_limits.items():
        cores = alarm.cores.get((step.goal.namespace, pod.name, container))
        if cores is None:
            return "runs there without its old limit, using an amount that could not be measured"
        if cores > limit:
            return f"was using {cores:.2f} cores there, above its old limit of {limit:g}"
    return None


def _take_baseline(step: Step) -> None:
    state = step.state
    state.known_crashes, state.habits = {}, set()
    for pod in step.observed.pods:
        # What an earlier run's restart has made is judged from its birth.
        if pod.was_patched_at_birth and pod.workload in state.restarts:
            continue
        state.known_crashes[pod.uid] = {each.container: each.restarts for each in pod.symptoms}
        for each in pod.symptoms:
            if each.is_down or (each.time is not None and step.now - each.time < LATELY_SECONDS):
                state.habits.add((pod.workload, each.container))
