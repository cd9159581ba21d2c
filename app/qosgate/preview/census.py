"""A cluster's workloads, each with the pod that it would submit next and a summary of those that run."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from qosgate.engine.raises import raised_from, read_raises
from qosgate.kube.blocks import blocks_of
from qosgate.kube.controllers import REVISION, Controller
from qosgate.kube.placement import Placement
from qosgate.kube.pod import Pod, from_builtins
from qosgate.kube.priority import PriorityClass, fill_in_priority
from qosgate.kube.qos import QosClass, qos_class
from qosgate.kube.quantity import Quantity
from qosgate.kube.running import RunningPod
from qosgate.kube.symptoms import Symptom, symptoms_of
from qosgate.kube.workloads import Workload, pod_from_template, workload_of
from qosgate.patching.record import is_patched, read_record
from qosgate.patching.undo import as_submitted

_Key = tuple[str, str, str]
"""Namespace, kind and name."""

_PARENTS = {"ReplicaSet": ("Deployment", "Rollout"), "Job": ("CronJob",)}


class Running(NamedTuple):
    """All that a scan needs of a running pod. Most of a workload's are alike."""

    names: frozenset[str | None]
    """Of its blocks."""
    values: tuple[tuple[tuple[str | None, str, str], Quantity], ...]
    """By the block's name, the section and the resource."""
    qos: QosClass
    is_patched: bool
    raised_from: frozenset[tuple[str | None, Quantity]] = frozenset()
    """The author's value of each limit that has been raised."""
    is_raised_in_place: bool = False


@dataclass(slots=True)
class LiveWorkload:
    workload: Workload
    """With its next pod."""
    controller: Controller | None
    """None for a bare pod, or an operator's. The next pod is then the newest, as it was submitted."""
    running: Counter[Running] = field(default_factory=Counter)
    newest: Pod | None = None
    """Only its metadata."""
    nodes: dict[Running, list[str]] = field(default_factory=dict)
    """Where a DaemonSet's pods are."""
    symptom: Symptom | None = None
    """The latest, of a pod that runs patched."""

    @property
    def pods(self) -> int:
        return self.running.total()

    def on_node(self, name: str, running: Counter[Running]) -> "LiveWorkload":
        """Part of a DaemonSet: those pods, with the next one for that node."""
        pod = replace(self.workload.pod, spec=replace(self.workload.pod.spec, node_name=name))
        return dataclasses.replace(
            self, workload=dataclasses.replace(self.workload, pod=pod), running=running, nodes={}
        )


class Census:
    def __init__(self, controllers: Iterable[Controller], priority_classes: Collection[PriorityClass]) -> None:
        self._priority_classes = priority_classes
        self._controllers = {(each.metadata.namespace, each.kind, each.metadata.name): each for each in controllers}
        self._found: dict[_Key, LiveWorkload] = {}
        lenders = {self._borrow_template(each) for each in self._controllers.values() if each.spec.workload_ref}
        for key, each in self._controllers.items():
            owner = each.metadata.controller
            is_part = each.kind == REVISION or (owner is not None and owner.kind in _PARENTS.get(each.kind, ()))
            if not (is_part or each.has_finished or (key in lenders and not each.spec.replicas)):
                self._add_controller(key, each)

    @property
    def workloads(self) -> list[LiveWorkload]:
        return [each for _, each in sorted(self._found.items())]

    def add(self, pod: RunningPod) -> Workload:
        """Counts a pod that has not finished, and gives it under the name of its workload."""
        key, record = self._key_of(pod), read_record(pod)
        namespace, kind, name = key
        submitted = as_submitted(pod, record) if record else pod
        live = self._found.get(key)
        is_newest = live is None or live.newest is None or _age(pod) >= _age(live.newest)
        if live is None or (live.controller is None and is_newest):
            # The scheduler has chosen its node, and will choose the next one's.
            next_pod = Pod(submitted.metadata, replace(submitted.spec, node_name=""))
            earlier, live = live, LiveWorkload(Workload(kind, namespace, name, next_pod), None)
            self._found[key] = live
            if earlier is not None:
                live.running, live.symptom = earlier.running, earlier.symptom
                self._add_injected(live, earlier.workload.pod)
        else:
            self._add_injected(live, submitted)
        if is_newest:
            live.newest = Pod(pod.metadata)
        live.running[summary := summary_of(pod)] += 1
        if summary.is_patched:
            symptoms = [each for each in (live.symptom, *symptoms_of(pod)) if each and each.kind != "unrelated"]
            live.symptom = max(symptoms, key=lambda each: (each.is_down, each.time or 0), default=None)
        if kind == "DaemonSet":
            live.nodes.setdefault(summary, []).append(min(Placement.of(pod.spec).named_nodes or [""]))
        return Workload(kind, namespace, name, pod)

    def _key_of(self, pod: Pod) -> _Key:
        key = pod.metadata.namespace, *workload_of(pod.metadata)
        parent = key in self._controllers and self._controllers[key].metadata.controller
        return (key[0], parent.kind, parent.name) if parent and parent.kind in _PARENTS.get(key[1], ()) else key

    def _borrow_template(self, rollout: Controller) -> _Key | None:
        reference = rollout.spec.workload_ref
        key = (rollout.metadata.namespace, reference.kind, reference.name) if reference else None
        if key and (lender := self._controllers.get(key)):
            rollout.spec.template = lender.spec.template
        return key

    def _add_controller(self, key: _Key, controller: Controller) -> None:
        namespace, kind, name = key
        try:
            pod = pod_from_template(kind, name, controller.template())
        except (msgspec.ValidationError, TypeError, ValueError):
            return  # Nothing validates a custom resource's template. Its pods are still judged.
        if pod.spec.containers:
            fill_in_priority(pod.spec, self._priority_classes)
            self._found[key] = LiveWorkload(Workload(kind, namespace, name, pod), controller)

    def _revision_of(self, pod: Pod) -> Controller | None:
        """What holds the template that the pod was made from."""
        if (owner := pod.metadata.controller) is None:
            return None
        # A StatefulSet's label is the revision's whole name, and a DaemonSet's only its end.
        label = pod.metadata.labels.get("controller-revision-hash", "").removeprefix(f"{owner.name}-")
        keys = (REVISION, f"{owner.name}-{label}"), (owner.kind, owner.name)
        return next(filter(None, (self._controllers.get((pod.metadata.namespace, *key)) for key in keys)), None)

    def _add_injected(self, live: LiveWorkload, running: Pod) -> None:
        """What other webhooks have added to a running pod, they will add to the next."""
        spec = live.workload.pod.spec
        if running.spec.scheduler_name not in ("", "default-scheduler"):
            spec.scheduler_name = running.spec.scheduler_name
        if not (names := _container_names(running) - _container_names(live.workload.pod)):
            return
        # A container that an earlier revision had of its own is no sidecar.
        if revision := self._revision_of(running):
            names -= _container_names(from_builtins(revision.template(), Pod))
        inits, containers = (
            tuple(each for each in group if each.name in names)
            for group in (running.spec.init_containers, running.spec.containers)
        )
        mounted = {mount.name for each in inits + containers for mount in each.volume_mounts}
        volumes = mounted - {each.name for each in spec.volumes}
        spec = replace(
            spec,
            init_containers=inits + spec.init_containers,
            containers=spec.containers + containers,
            volumes=spec.volumes + tuple(each for each in running.spec.volumes if each.name in volumes),
        )
        live.workload = dataclasses.replace(live.workload, pod=replace(live.workload.pod, spec=spec))


def _age(pod: Pod) -> str:
    return pod.metadata.creation_timestamp or ""


def _container_names(pod: Pod) -> set[str]:
    return {each.name for each in (*pod.spec.init_containers, *pod.spec.containers)}


def summary_of(pod: Pod) -> Running:
    blocks = blocks_of(pod.spec)
    values = [
        ((block.name, section, resource), value)
        for block in blocks
        for section, amounts in (("requests", block.requests), ("limits", block.limits))
        for resource, value in amounts.items()
    ]
    raises = read_raises(pod)
    raised = frozenset((block.name, old) for block in blocks if (old := raised_from(block, raises)))
    is_in_place = bool(raised and (record := read_record(pod)) and record.is_in_place)
    names = frozenset(block.name for block in blocks)
    return Running(names, tuple(values), qos_class(blocks), is_patched(pod), raised, is_in_place)
