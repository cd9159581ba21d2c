"""An imagined namespace with its controllers, webhook and kubelet, in which a rollout's steps run in no time.

It records each time that a restart which the rollout began breaks a budget, or takes a workload's last ready pod.
"""

import itertools
from dataclasses import dataclass, field, replace

from qosgate.kube.symptoms import Symptom
from qosgate.rollout.observed import Budget, Observed, Resize, SeenPod, SeenWorkload
from qosgate.rollout.progress import NamespaceState
from qosgate.rollout.state import BeginRestart, DeletePod, Goal, Pace, ResizePod, Save, State, TakeBackRestart
from qosgate.rollout.steps import next_step
from qosgate.rollout.strategies import Disruption
from qosgate.rollout.verdicts import why_unfinished

START = Goal("start", "shop", "us", Pace(at_once=3, healthy_seconds=5, timeout_seconds=60))
UNDO = START._replace(verb="undo", label=None)
_SECONDS_TO_START = 2


@dataclass
class Workload:
    name: str
    replicas: int = 3
    down: int = 0
    """With 0 it surges by one."""
    fault: str | None = None
    """What befalls its pods that are patched at birth: a kind of symptom, "unready" or "unscheduled"."""
    why_left: str | None = None
    can_be_raised: bool = True
    stamp: str | None = None
    version: int = 0
    failed_creates: dict = field(default_factory=dict)


@dataclass
class Pod:
    uid: str
    workload: str
    stamp: str | None
    was_patched_at_birth: bool
    limit: str
    applied: str
    starts_in: int = _SECONDS_TO_START
    symptoms: tuple = ()
    is_unscheduled: bool = False
    version: int = 0

    @property
    def is_ready(self):
        return self.starts_in <= 0 and not any(each.is_down for each in self.symptoms)


class World:
    def __init__(self, *workloads, budgets=()):
        """A budget is the names of its workloads, and how many of their pods it needs."""
        self.now, self.uids = 1_800_000_000.0, (f"pod-{number}" for number in itertools.count())
        self.workloads, self.budgets, self.pods = {each.name: replace(each) for each in workloads}, budgets, []
        self.namespace, self.is_webhook_up, self.is_kubelet_up = NamespaceState(version="0"), True, True
        self.alarms, self.refusals, self.accepted = [], {}, set()
        self.begun, self.disturbed, self.harm, self.stopped_pods = [], set(), [], 0
        self.news, self.timeline, self.state = [], [], State(START)
        for _ in range(_SECONDS_TO_START + 2):
            self.tick()

    def pods_of(self, name):
        return [each for each in self.pods if each.workload == name]

    def limits(self, name):
        return {each.applied for each in self.pods_of(name)}

    def patches(self, name):
        holds = self.namespace.holds
        return self.is_webhook_up and self.namespace.label == "enforce" and not {name, "*"} & holds.keys()

    def edit_namespace(self, **changes):
        self.namespace = replace(self.namespace, version=str(int(self.namespace.version) + 1), **changes)

    def edit(self, name, **changes):
        if workload := self.workloads.get(name):
            self.workloads[name] = replace(workload, version=workload.version + 1, **changes)
            self.disturbed.add(name)

    def crash(self, pod, kind="crash", *, is_down=True, ago=0):
        restarts = 1 + sum(each.restarts for each in pod.symptoms)
        pod.symptoms = (Symptom("app", kind, f"{pod.uid} has a {kind} symptom", restarts, is_down, self.now - ago),)
        pod.version += 1
        self.disturbed.add(pod.workload)

    def tick(self):
        self.now += 1
        self.pods = [each for each in self.pods if each.workload in self.workloads]
        for pod in self.pods:
            pod.starts_in -= 1
            pod.applied = pod.limit if self.is_kubelet_up else pod.applied
        for workload in self.workloads.values():
            self._reconcile(workload)

    def _reconcile(self, workload):
        pods = self.pods_of(workload.name)
        old = [] if workload.why_left else [each for each in pods if each.stamp != workload.stamp]
        for pod in sorted(old or pods[workload.replicas :], key=lambda each: each.is_ready):
            ready = sum(each.is_ready for each in self.pods_of(workload.name))
            is_spare = ready > workload.replicas - workload.down if pod.is_ready else not workload.down
            if is_spare or not old:
                self._stop(pod)
        pods = self.pods_of(workload.name)
        surge = 1 if not workload.down and any(each.stamp != workload.stamp for each in pods) else 0
        for _ in range(workload.replicas + surge - len(pods)):
            self._create(workload)

    def _create(self, workload):
        is_patched = self.patches(workload.name)
        limit = "gone" if is_patched else "own"
        self.pods.append(pod := Pod(next(self.uids), workload.name, workload.stamp, is_patched, limit, limit))
        if is_patched and workload.fault in ("unready", "unscheduled"):
            pod.starts_in, pod.is_unscheduled = 10**9, workload.fault == "unscheduled"
        elif is_patched and workload.fault:
            pod.symptoms = (Symptom("app", workload.fault, f"{pod.uid} has a {workload.fault} symptom", 1),)

    def _stop(self, pod):
        self.pods.remove(pod)
        if not pod.is_ready:
            return
        self.stopped_pods += 1
        if pod.workload not in self.disturbed and not any(each.is_ready for each in self.pods_of(pod.workload)):
            self.harm.append(f"{pod.workload} lost its last ready pod")
        for names, needed in self.budgets:
            ready = sum(each.is_ready for each in self.pods if each.workload in names)
            is_ours = pod.workload in names and self.workloads[pod.workload].down and self.disturbed.isdisjoint(names)
            if is_ours and ready < needed:
                self.harm.append(f"{pod.workload} broke a budget")

    def observe(self):
        goal = self.state.goal
        telling = (
            [name for name in self.workloads if name not in self.namespace.holds] if goal.is_start else goal.workloads
        )
        sample = next(iter(self.workloads if telling is None else telling), None)
        return Observed(
            self.namespace,
            [self._seen_pod(each) for each in self.pods],
            {name: self._seen_workload(each) for name, each in self.workloads.items()},
            [
                Budget("budget", {each.uid for each in self.pods if each.workload in names}, needed)
                for names, needed in self.budgets
            ],
            self.namespace.label == "enforce",
            sample and self.patches(sample),
            dict(self.refusals),
            set(self.accepted),
            list(self.alarms),
        )

    def _seen_pod(self, pod):
        is_held = bool({pod.workload, "*"} & self.namespace.holds.keys())
        may_rise = pod.limit == "own" and not is_held and self.workloads[pod.workload].can_be_raised
        return SeenPod(
            *(pod.uid, pod.uid, pod.workload, "node", str(pod.version), pod.is_ready, pod.is_unscheduled),
            lacks_a_change=pod.limit != "gone" and not is_held,
            old_limits={} if pod.limit == "own" else {"app": 0.2},
            was_patched_at_birth=pod.was_patched_at_birth,
            raising=Resize("raised", []) if may_rise and self.namespace.label == "enforce" else None,
            restoring=None if pod.limit == "own" else Resize("own", []),
            unapplied=None if pod.applied == pod.limit else "its kubelet has not applied the resize",
            symptoms=pod.symptoms,
        )

    def _seen_workload(self, workload):
        pods = self.pods_of(workload.name)
        is_settled = len(pods) == workload.replicas and all(
            each.is_ready and each.stamp == workload.stamp for each in pods
        )
        downtime = "it would have no pod" if workload.down >= workload.replicas else None
        return SeenWorkload(
            *(workload.name, workload.replicas, str(workload.version), is_settled, workload.why_left),
            *(Disruption(workload.down, downtime), workload.stamp, dict(workload.failed_creates)),
        )

    def perform(self, actions, fails=lambda: False):
        """As the API server would, which refuses a write that names an old version."""
        for action in actions:
            is_lost = fails()
            if isinstance(action, Save):
                if is_lost or action.namespace.version != self.namespace.version:
                    return
                saved = action.namespace
                self.edit_namespace(label=saved.label, progress=saved.progress, holds=saved.holds)
            elif not is_lost:
                self._perform(action, is_answered=not fails())

    def _perform(self, action, is_answered):
        if isinstance(action, ResizePod | DeletePod):
            for pod in [
                each for each in self.pods if (each.uid, str(each.version)) == (action.pod.uid, action.pod.version)
            ]:
                if isinstance(action, DeletePod):
                    self._stop(pod)
                elif pod.limit != "gone" or not self.patches(pod.workload):  # Else the webhook takes it off again.
                    pod.limit, pod.version = action.resize.words, pod.version + 1
            return
        name = action.workload.name
        if (workload := self.workloads.get(name)) is None:
            return
        if isinstance(action, TakeBackRestart) or str(workload.version) == action.workload.version:
            workload.stamp, workload.version = action.stamp, workload.version + 1
            if isinstance(action, BeginRestart):
                self.begun.append(name)
                self.accepted |= {(name, action.stamp)} if is_answered else set()

    def steps(self, goal, fails=lambda: False, between=lambda: None):
        """Both passes, as the loop makes them, a second a step. `between` comes between a look and its acts."""
        self.state = State(goal)
        for _ in range(2):
            for _ in range(5000):
                if not fails():
                    step = next_step(self.state, self.observe(), self.now)
                    self.state, version = step.state, self.namespace.version
                    self.news += step.news
                    yield step
                    if any(isinstance(each, BeginRestart) for each in step.actions):
                        self._forget_what_is_over()
                    between()
                    self.perform(step.actions, fails)
                    saves = [each.namespace for each in step.actions if isinstance(each, Save)]
                    is_saved = not saves or (version != self.namespace.version and saves[0] == self.namespace)
                    if self.state.is_over and is_saved:
                        break
                self.tick()
            else:
                raise AssertionError(f"it never ends: {self.state}")
            if self.state.stopped or goal.restarts == () or self.state.is_restarting:
                return
            self.state.resume(is_restarting=True)

    def _forget_what_is_over(self):
        """A rollout answers for all that it could see when it began a restart, unless another was under way."""
        if all(each.stamp == self.workloads[each.workload].stamp for each in self.pods):
            self.disturbed = {each.workload for each in self.pods if each.symptoms and each.was_patched_at_birth}

    def run(self, goal=START, at=None):
        """Gives why it is unfinished, if it is. `at` has what happens once those words have been said."""
        waiting = dict(at or {})

        def between():
            for words in [each for each in waiting if any(each in said for said in self.news)]:
                waiting.pop(words)()

        for step in self.steps(goal, between=between):
            self.timeline += [(self.now, each) for each in [*step.news, *step.actions]]
        assert not waiting
        return why_unfinished(self.state, self.observe())
