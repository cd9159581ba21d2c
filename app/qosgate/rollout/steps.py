"""The next step of a rollout in one namespace. It is pure: `loop` does the looking and the acting."""

import copy
from dataclasses import replace

import msgspec

from qosgate.engine.holds import EVERY_WORKLOAD
from qosgate.rollout.harm import follow_put_backs, look_for_harm
from qosgate.rollout.observed import Observed
from qosgate.rollout.progress import MODE_LABEL, NamespaceState, Progress
from qosgate.rollout.resizes import resize_pods
from qosgate.rollout.restarts import begin_restarts, follow_restarts, take_up_restarts
from qosgate.rollout.state import BeginRestart, Save, State, Step

UNDONE = "it was undone by qosgate rollout undo"

_BEAT_SECONDS = 10
_DEAD_SECONDS = 30
_DOUBT_SECONDS = 30
_LOOKS_IN_A_ROW = 3  # So that each replica of the webhook is likely to have answered.


def next_step(state: State, observed: Observed, now: float) -> Step:
    step = Step(copy.deepcopy(state, {id(state.goal): state.goal}), observed, now)
    state = step.state
    if not _claim(step):
        return step
    _check_the_namespace(step)
    is_in_force = state.agreeing_looks >= _LOOKS_IN_A_ROW and state.stopped is None
    if state.is_prepared:
        look_for_harm(step)
        follow_restarts(step)
        resize_pods(step, may_raise=is_in_force and state.stopped is None)
        follow_put_backs(step)
        if is_in_force and state.stopped is None and state.is_restarting and state.has_claimed:
            begin_restarts(step)
    is_waiting = state.stopped is None and not is_in_force
    state.is_relieved |= not (is_waiting or state.resizing)
    state.is_over = not (is_waiting or step.is_busy or _is_watching(step))
    _save(step)
    return step


def _claim(step: Step) -> bool:
    """One run at a time works on a namespace. `undo` takes it from another, and `start` waits only for a dead one."""
    state, goal, progress = step.state, step.goal, step.observed.namespace.progress or Progress()
    if progress.runner not in ("", goal.runner):
        if state.has_claimed:
            state.stopped, state.is_over = "another run has taken it over", True
            return False
        # By our own clock too, since the other's may be wrong.
        state.rival = state.rival or (progress.beat, step.now)
        is_dead = step.now - progress.beat > 2 * _DEAD_SECONDS or step.now - state.rival[1] > _DEAD_SECONDS
        if progress.beat != state.rival[0] or not is_dead:
            if not goal.is_start and goal.workloads is not None:
                return True  # The other run heeds a hold, so it can go on.
            if goal.is_start:
                if state.rival[1] == step.now:
                    step.news.append(
                        f"Another run has claimed it. Waiting up to {_DEAD_SECONDS} s to see if that lives."
                    )
                if progress.beat != state.rival[0]:
                    state.stopped, state.is_over = "another run is at work there", True
                return False
    # Only once its own claim is seen, since the write may lose to another's.
    state.has_claimed |= progress.runner == goal.runner
    state.rival = None
    return True


def _check_the_namespace(step: Step) -> None:
    """That the label, the holds and the webhook are as wanted, and stay so."""
    state, goal, observed = step.state, step.goal, step.observed
    if observed.is_called_off and goal.is_start:
        step.stop("the rollout has stopped in another namespace")
    if not state.is_prepared:
        is_ours, seen, wanted = state.has_claimed or state.rival is not None, observed.namespace, _wanted(step)
        # A hold does all that `undo` wants of the label.
        has_label = wanted.label == seen.label or (not goal.is_start and EVERY_WORKLOAD in seen.holds)
        state.is_prepared = is_ours and has_label and wanted.holds == seen.holds
        if state.is_prepared and goal.is_start:
            take_up_restarts(step)
    elif goal.is_start and not state.takes_label_back:
        if EVERY_WORKLOAD in observed.namespace.holds:
            step.stop("somebody has put the whole namespace back")
        elif not observed.is_enforced:
            step.stop(f"something has changed its label {MODE_LABEL}, as a GitOps sync does. Commit the label first")

    if state.is_prepared and observed.is_patching in (None, goal.is_start):
        state.agreeing_looks, state.doubt_since = state.agreeing_looks + 1, None
        return
    state.agreeing_looks, state.doubt_since = 0, state.doubt_since or step.now
    if step.now - state.doubt_since < min(_DOUBT_SECONDS, goal.pace.timeout_seconds) or state.stopped:
        return
    if not state.is_prepared:
        step.stop("something keeps changing its label or its annotations back")
    elif goal.is_start:
        step.stop("the webhook does not patch its pods. Check the webhook's log")
        state.takes_label_back = not (state.touched or state.is_restarting)
    else:
        step.stop("the webhook still patches its pods. Check the webhook's log, and that it is as new as this command")


def _is_watching(step: Step) -> bool:
    """Pods that have been raised, and their neighbours, are watched for as long as a restarted workload is."""
    state, goal = step.state, step.goal
    if not goal.is_start or state.stopped:
        return False
    is_fresh = state.resized_at is not None and step.now - state.resized_at < goal.pace.healthy_seconds
    return is_fresh or step.observed.is_measuring


def _wanted(step: Step) -> NamespaceState:
    state, goal, seen = step.state, step.goal, step.observed.namespace
    label, holds, progress = seen.label, {**seen.holds, **state.holds}, seen.progress
    if not goal.is_start:
        holds = dict.fromkeys(goal.holds, UNDONE) | holds
        if state.has_claimed and step.observed.is_enforced and goal.workloads is None:
            holds.setdefault(EVERY_WORKLOAD, UNDONE)  # A sync has brought the label back.
    elif not state.is_prepared:
        holds = {key: why for key, why in holds.items() if key not in goal.holds}
    if not state.is_prepared and state.stopped is None:
        label = goal.label
    if goal.is_start and (progress is None or (label != seen.label and not state.is_prepared)):
        previous = None if seen.label == "enforce" else seen.label
        progress = msgspec.structs.replace(progress or Progress(), previous_mode=previous)
    if state.takes_label_back and progress:
        label = progress.previous_mode
    return replace(seen, label=label, holds=holds, progress=progress)


def _save(step: Step) -> None:
    state, goal, seen, wanted = step.state, step.goal, step.observed.namespace, _wanted(step)
    if state.rival is None:
        progress = wanted.progress or Progress()
        watching = progress.watching
        if state.is_prepared and (goal.is_start or goal.workloads is None):
            watching = tuple(sorted({*state.restarts, *state.put_backs}))
        # A restart is begun only after a write, which proves that the claim still stands.
        is_due = step.now - progress.beat >= _BEAT_SECONDS or any(
            isinstance(each, BeginRestart) for each in step.actions
        )
        beat = max(int(step.now), progress.beat + 1) if is_due or progress.runner != goal.runner else progress.beat
        runner, beat = ("", 0) if state.is_over else (goal.runner, beat)
        progress = msgspec.structs.replace(progress, watching=watching, runner=runner, beat=beat)
        is_undone = not goal.is_start and state.is_over and (goal.workloads is None or progress == Progress())
        wanted = replace(wanted, progress=None if is_undone else progress)
    if wanted != seen:
        step.actions.insert(0, Save(wanted))
