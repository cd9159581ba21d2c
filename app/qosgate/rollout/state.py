"""What a rollout is to do in one namespace, what it remembers from step to step, and what a step can ask for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from qosgate.rollout.observed import Observed, Resize, SeenPod, SeenWorkload
from qosgate.rollout.progress import NamespaceState


class Pace(NamedTuple):
    at_once: int = 3
    healthy_seconds: float = 30
    """How long a workload has to stay ready."""
    timeout_seconds: float = 600
    """How long it may go without progress."""


class Goal(NamedTuple):
    """What the user has agreed to. A later look can only take away from it."""

    verb: Literal["start", "undo"]
    namespace: str
    runner: str
    pace: Pace = Pace()
    label: str | None = "enforce"
    holds: Collection[str] = ()
    """Those that `start` releases, or that `undo` writes."""
    workloads: Collection[str] | None = None
    """Those that are touched. None for all."""
    restarts: Collection[str] | None = None
    """Those that may be restarted. None for any that needs it."""
    downtimes: Collection[str] = ()
    """Those that may be left with no ready pod meanwhile."""
    can_resize: bool = True

    @property
    def is_start(self) -> bool:
        return self.verb == "start"

    def touches(self, workload: str) -> bool:
        return self.workloads is None or workload in self.workloads

    def needs_replacing(self, pod: SeenPod, *, is_refused: bool = False) -> bool:
        """`is_refused` is about its resize."""
        if self.is_start:
            return pod.lacks_a_change
        is_restorable = self.can_resize and pod.restoring is not None and not is_refused
        return pod.has_added_values or (bool(pod.old_limits) and not is_restorable)


@dataclass
class Restart:
    """One that is under way."""

    stamp: str | None
    """What it writes into the workload. None if an earlier run began it."""
    earlier_stamp: str | None
    old_pods: set[str]
    old_events: set[str]
    progressed_at: float
    is_begun: bool = False
    most_ready: int = 0
    calm_since: float | None = None
    crashes: int = 0


@dataclass
class PutBack:
    """A workload that has failed and is held, until it has been seen to recover."""

    since: float
    old_pods: set[str] | None
    """Those from before its restart. None if it had none, and so only needs its limits back."""
    calm_since: float | None = None


@dataclass
class State:
    goal: Goal
    is_restarting: bool = False
    """The first pass only resizes. The second restarts too."""

    has_claimed: bool = False
    rival: tuple[int, float] | None = None
    """Another run's beat, and when it was first seen."""
    is_prepared: bool = False
    """Whether the label and the holds have been seen as the goal wants them."""
    agreeing_looks: int = 0
    """In a row, in which the webhook did to a dry run what it should."""
    doubt_since: float | None = None
    """Since when the namespace or the webhook has not been as wanted."""

    known_crashes: dict[str, dict[str, int]] | None = None
    """The restart counts of the pods that were there at first, by UID and container."""
    habits: set[tuple[str, str]] = field(default_factory=set)
    """The containers, by workload, that had crashed lately before anything was changed."""
    alarms_seen: int = 0

    resizing: dict[str, float] = field(default_factory=dict)
    """By UID, since when a pod has been waiting for a resize."""
    given_up: dict[str, str] = field(default_factory=dict)
    """By UID, why a resize never came about."""
    restoring: set[str] = field(default_factory=set)
    """By UID, the pods whose limits are wanted back. What became of their raises no longer counts."""
    resized_at: float | None = None
    touched: set[str] = field(default_factory=set)
    restarts: dict[str, Restart] = field(default_factory=dict)
    restarted: set[str] = field(default_factory=set)
    attempts: dict[str, int] = field(default_factory=dict)
    unavailable_since: dict[str, float] = field(default_factory=dict)
    put_backs: dict[str, PutBack] = field(default_factory=dict)
    recovered: set[str] = field(default_factory=set)
    holds: dict[str, str] = field(default_factory=dict)
    """Those that this run has put back, and why."""

    left: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    stopped: str | None = None
    """Why nothing more is begun."""
    takes_label_back: bool = False
    is_relieved: bool = False
    is_over: bool = False

    def resume(self, *, is_restarting: bool = False) -> None:
        """Hours may have passed since it was over, and what has crashed meanwhile is not laid to what comes now."""
        self.is_restarting |= is_restarting
        self.is_over, self.has_claimed, self.rival = False, False, None
        self.known_crashes, self.agreeing_looks, self.resized_at = None, 0, None


class Save(NamedTuple):
    """It comes first, and if it fails then nothing else is done."""

    namespace: NamespaceState


class ResizePod(NamedTuple):
    pod: SeenPod
    resize: Resize


class DeletePod(NamedTuple):
    pod: SeenPod


class BeginRestart(NamedTuple):
    workload: SeenWorkload
    stamp: str
    pods_to_delete: Collection[SeenPod] = ()
    """If any, the workload itself is not edited."""


class TakeBackRestart(NamedTuple):
    workload: SeenWorkload
    stamp: str | None


Action = Save | ResizePod | DeletePod | BeginRestart | TakeBackRestart


@dataclass
class Step:
    """In the making, and then as it is handed out."""

    state: State
    observed: Observed
    now: float
    actions: list[Action] = field(default_factory=list)
    news: list[str] = field(default_factory=list)
    """Sentences for the user."""
    is_busy: bool = False
    """Whether anything is still awaited."""

    @property
    def goal(self) -> Goal:
        return self.state.goal

    def stop(self, why: str) -> None:
        self.state.stopped = self.state.stopped or why

    def fail(self, workload: str, why: str) -> None:
        """Stops `start`, since the next workload would likely fare the same. `undo` goes on with the others."""
        if workload not in self.state.failures:
            self.state.failures[workload] = why
            self.news.append(f"{workload} failed: {why}.")
        if self.goal.is_start:
            self.stop(f"{workload} failed")

    def is_held(self, workload: str) -> bool:
        return workload in self.state.holds or self.observed.hold_on(workload) is not None

    def may_resize(self, pod: SeenPod) -> bool:
        return self.goal.can_resize and pod.uid not in self.observed.refusals and pod.uid not in self.state.given_up

    def can_restore(self, pod: SeenPod) -> bool:
        return pod.restoring is not None and self.may_resize(pod)

    def needs_replacing(self, pod: SeenPod) -> bool:
        return self.goal.needs_replacing(pod, is_refused=not self.may_resize(pod))
