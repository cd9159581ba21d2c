"""What a container needs in place of its CPU limit, so that its program sizes itself as before."""

from collections.abc import Iterator
from typing import get_args

import msgspec

from qosgate.engine.changes import EnvChange, MountChange, Pin
from qosgate.engine.draft import Draft
from qosgate.engine.findings import Finding, finding
from qosgate.engine.mounting import against_container, against_pod, cgroup_of_nodes
from qosgate.engine.quota_file import Cgroup, QuotaFile, mounted_file, quota_file
from qosgate.engine.reasons import Explanation, Reason
from qosgate.engine.variables import RUNTIME_VARIABLES, literal, pin_runtime
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.pod import CPU, Container, ResourceFieldRef
from qosgate.kube.quantity import UNIT, Quantity
from qosgate.policy.schema import Runtime

RUNTIME_ANNOTATION = "qosgate.io/runtime"

_RUNTIMES: dict[str, Runtime] = {runtime: runtime for runtime in get_args(Runtime)}


class Plan(msgspec.Struct, gc=False):
    pins: list[Pin]
    reasons: list[Explanation]
    """Why the limit has to stay instead."""


class PinPlanner:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._rule = draft.rules.runtimes
        self._cgroup = against_pod(draft) or cgroup_of_nodes(draft)
        # Both by the name of the container whose limit is read, which need not be the one that reads it.
        self._env_readers: dict[str | None, list[tuple[Block, int, str, ResourceFieldRef]]] = {}
        self._volume_readers: dict[str | None, str] = {}
        for block in draft.blocks:
            for index, entry in enumerate(block.container.env if block.container else ()):
                if entry.value_from and entry.value_from.resource_field_ref and (ref := entry.value_from.cpu_limit_ref):
                    reader = block, index, entry.name, ref
                    self._env_readers.setdefault(ref.container_name or block.name, []).append(reader)
        for volume in draft.pod.spec.volumes:
            for source in (volume.projected.sources or ()) if volume.projected else (volume,):
                for item in source.downward_api.items if source.downward_api else ():
                    if item.resource_field_ref and (ref := item.cpu_limit_ref):
                        self._volume_readers[ref.container_name] = volume.name

    def plan(self, block: Block, limit: Quantity) -> Plan:
        plan = Plan([], [])
        if (container := block.container) is None:
            return plan
        if (volume := self._volume_readers.get(block.name)) is not None:
            plan.reasons.append(Reason.VOLUME_READS_LIMIT.explain(name=quoted(volume)))
        for reader, index, name, ref in self._env_readers.get(block.name, ()):
            if not self._rule.pin or self._draft.policy.exemption("runtimes", reader):
                plan.reasons.append(Reason.ENV_READS_LIMIT.explain(name=quoted(name)))
                break
            plan.pins.append(EnvChange(reader, name, literal(ref, limit), index, resolved=ref))
        cgroup = self._cgroup_to_mount(plan, block, container, limit)
        if plan.reasons:
            return plan
        old, new = mounted_file(container) if self._draft.has_our_volume else None, None
        if cgroup:
            floor = self._rule.minimum * UNIT if self._rule.minimum > 1 else 0
            new = quota_file(cgroup, max(limit, floor))
        if _differs(self._draft, old, new):
            plan.pins.append(MountChange(block, old, new))
        return plan

    def _cgroup_to_mount(self, plan: Plan, block: Block, container: Container, limit: Quantity) -> Cgroup | None:
        """Where there is to be no mount, adds to the plan what takes its place."""
        draft, runtime = self._draft, self._named_runtime(container)
        is_exempt = draft.policy.exemption("runtimes", block) is not None
        if runtime is None and self._rule.unknown == "keepLimit" and not is_exempt:
            plan.reasons.append(Reason.UNKNOWN_RUNTIME.explain())
        elif runtime == "cgroup" and (is_exempt or not self._rule.pin):
            plan.reasons.append(Reason.PROGRAM_READS_LIMIT.explain())
        elif is_exempt and self._rule.pin:
            draft.excuse("runtimes", block, "is not pinned to its CPU count")
        elif self._rule.pin and runtime != "none" and self._cgroup is not None:
            cgroup = against_container(container) or self._cgroup
            if not isinstance(cgroup, Explanation):
                return cgroup
            instead = pin_runtime(draft, block, container, runtime, limit) if runtime in RUNTIME_VARIABLES else [cgroup]
            for each in instead:
                if isinstance(each, Explanation):
                    plan.reasons.append(each)
                else:
                    plan.pins.append(each)
        return None

    def _named_runtime(self, container: Container) -> Runtime | None:
        annotations = self._draft.pod.metadata.annotations
        return (
            _RUNTIMES.get(annotations.get(f"{RUNTIME_ANNOTATION}.{container.name}", ""))
            or _RUNTIMES.get(annotations.get(RUNTIME_ANNOTATION, ""))
            or self._draft.policy.runtime_of(container.image)
        )


def mend_mounts(draft: Draft) -> None:
    """Keeps true, and harmless, the mounts that a pod came with: as a copy, from a fixed file or from our last call."""
    for before, block in zip(draft.before, draft.blocks, strict=True):
        if block.container is None or (old := mounted_file(block.container)) is None:
            continue
        if draft.for_file and CPU in block.limits and CPU not in getattr(block.written, "limits", ()):
            continue  # The limit is a LimitRange's default, which the webhook removes.
        if cpu_limit_in_effect(block, draft.blocks):
            new = None
        elif cpu_limit_in_effect(before, draft.before):
            continue  # It has just been planned.
        elif against_container(block.container):
            new = None
        else:
            # The v1 file stops a container on a v2 node, while the v2 file does nothing on a v1 node.
            cgroup: Cgroup = "v1" if old.cgroup == "v1" and cgroup_of_nodes(draft) == "v1" else "v2"
            new = quota_file(cgroup, max(old.cpu, block.requests.get(CPU, 0)))
        if _differs(draft, old, new):
            draft.changes.append(MountChange(block, old, new))


def misspelt_runtimes(draft: Draft) -> Iterator[Finding]:
    names: set[str | None] = set()
    for key, value in draft.pod.metadata.annotations.items():
        if key.startswith(RUNTIME_ANNOTATION):
            names = names or {"", *(f".{block.name}" for block in draft.blocks if block.container)}
            if key.removeprefix(RUNTIME_ANNOTATION) not in names:
                yield finding("runtimes", "warned", None, Reason.RUNTIME_KEY_TYPO.explain(key=quoted(key)))
            elif value not in _RUNTIMES:
                typo = Reason.RUNTIME_TYPO.explain(key=quoted(key), value=quoted(value))
                yield finding("runtimes", "warned", None, typo)


def _differs(draft: Draft, old: QuotaFile | None, new: QuotaFile | None) -> bool:
    """Also where the annotation is lost, as in `kubectl debug --copy-to`, which would leave the file empty."""
    return old != new or (new is not None and draft.pod.metadata.annotations.get(new.annotation) != new.text)
