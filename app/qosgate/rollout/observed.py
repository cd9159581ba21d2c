"""One look at a namespace, boiled down to what a step needs. A workload's name is always Kind/name."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from qosgate.engine.holds import EVERY_WORKLOAD
from qosgate.kube.symptoms import Symptom
from qosgate.patching.patch import JsonPatch
from qosgate.rollout.progress import NamespaceState
from qosgate.rollout.strategies import Disruption


class Resize(NamedTuple):
    words: str
    """Such as "200m to 990m"."""
    patch: JsonPatch
    annotations: Mapping[str, str] = {}
    """The record, which is written first."""


@dataclass(frozen=True, slots=True)
class SeenPod:
    name: str
    uid: str
    workload: str
    node: str = ""
    version: str = ""
    is_ready: bool = True
    is_unscheduled: bool = False
    lacks_a_change: bool = False
    """One that enforcing would make to a pod in its place."""
    old_limits: Mapping[str, float] = field(default_factory=dict)
    """In cores, by container: those that qosgate has removed or raised, and not given back."""
    has_added_values: bool = False
    was_patched_at_birth: bool = False
    raising: Resize | None = None
    restoring: Resize | None = None
    why_not_resized: str | None = None
    """Why a limit of it cannot be raised in place or, if it has been changed, be given back."""
    unapplied: str | None = None
    """Why a container that runs does not have the limit in its spec yet."""
    symptoms: Sequence[Symptom] = ()

    @property
    def is_patched(self) -> bool:
        return bool(self.old_limits) or self.has_added_values

    @property
    def is_raised_in_place(self) -> bool:
        """As its status shows."""
        return bool(self.old_limits) and not (self.was_patched_at_birth or self.unapplied)


@dataclass(frozen=True, slots=True)
class SeenWorkload:
    name: str
    replicas: int = 1
    version: str = ""
    is_settled: bool = True
    """By its controller: all its pods are available and of the present template."""
    why_left: str | None = None
    disruption: Disruption = field(default_factory=Disruption)
    stamp: str | None = None
    """The time of its last restart, as written in it."""
    failed_creates: Mapping[str, str] = field(default_factory=dict)
    """Each Event's message, by its name and count."""


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    name: str
    pods: Collection[str]
    """By UID."""
    needed: int
    """How many of them have to be ready."""


class Alarm(NamedTuple):
    """A node, or some pod on it, has begun to fail."""

    node: str
    words: str
    victim: tuple[str, str] | None = None
    """Its namespace and workload. None if it is the node itself."""
    cores: Mapping[tuple[str, str, str], float] = {}
    """What each freed container there was using, by namespace, pod and name, as far as that could be measured."""


@dataclass(frozen=True)
class Observed:
    namespace: NamespaceState
    pods: Sequence[SeenPod] = ()
    """Those that have not finished and are not being deleted."""
    workloads: Mapping[str, SeenWorkload] = field(default_factory=dict)
    budgets: Sequence[Budget] | None = ()
    """None if the user may not list them."""
    is_enforced: bool = True
    is_patching: bool | None = None
    """What the webhook did to a dry run. None if there was no pod to try, or it was refused."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why the API server has refused a resize or a restart, by the pod's UID or the workload's name."""
    accepted: Collection[tuple[str, str]] = ()
    """The restarts that it has accepted, by workload and stamp."""
    alarms: Sequence[Alarm] = ()
    """All of this run's, in order."""
    is_measuring: bool = False
    """Whether there is about to be another."""
    is_called_off: bool = False
    """Whether the run has stopped in another namespace."""

    def pods_of(self, workload: str) -> Sequence[SeenPod]:
        return self._by_workload.get(workload, ())

    def hold_on(self, workload: str) -> str | None:
        """Why it is held."""
        holds = self.namespace.holds
        return holds.get(workload, holds.get(EVERY_WORKLOAD))

    def is_available(self, workload: SeenWorkload) -> bool:
        """Also by its pods, which a controller's status follows by a moment."""
        pods = self.pods_of(workload.name)
        return workload.is_settled and len(pods) >= workload.replicas and all(each.is_ready for each in pods)

    @cached_property
    def _by_workload(self) -> dict[str, list[SeenPod]]:
        found = defaultdict(list)
        for pod in self.pods:
            found[pod.workload].append(pod)
        return found
