"""The annotation qosgate.io/changes: what a pod held before it was patched.

Anybody can write or erase it, so it is read defensively, and it explains but never grants.
It holds no env value, since annotations travel to logs and metrics where env does not.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from qosgate.pods.blocks import Block, Section
from qosgate.pods.pod import Container, EnvVar, Pod, ResourceFieldRef, Resources, ValueSource, json_decoder
from qosgate.pods.quantity import Quantity
from qosgate.policy.decision import RESOURCE_NAMES, Change, Finding, ResourceChange

RECORD_ANNOTATION = "qosgate.io/changes"

OldValues = dict[str, Quantity | None]


class EnvRecord(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """With neither field, the variable was added."""

    prefix: str = ""
    resource_field_ref: ResourceFieldRef | None = None


class BlockRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """Null stands for a value that was not there."""

    requests: OldValues = {}
    limits: OldValues = {}
    env: dict[str, EnvRecord] = {}

    def old_values(self) -> Iterator[tuple[Section, str, Quantity | None]]:
        for resource in RESOURCE_NAMES:
            if resource in self.requests:
                yield "requests", resource, self.requests[resource]
            if resource in self.limits:
                yield "limits", resource, self.limits[resource]


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    version: Literal[1]
    containers: dict[str, BlockRecord] = {}
    pod: BlockRecord | None = None

    def entry(self, block: Block) -> BlockRecord | None:
        return self.containers.get(block.container.name) if block.container else self.pod

    def add(self, changes: Iterable[Change], *, is_copied: bool) -> None:
        """The first write wins: when called again, the webhook sees other webhooks' values, not the author's.

        A record that came with a copy of another pod gives way instead, since the copy may have been edited.
        """
        for change in changes:
            if (name := change.block.name) is None:
                entry = self.pod = self.pod or BlockRecord()
            else:
                entry = self.containers.get(name) or self.containers.setdefault(name, BlockRecord())
            if isinstance(change, ResourceChange):
                values = entry.requests if change.section == "requests" else entry.limits
                if is_copied or change.resource not in values:
                    values[change.resource] = change.old
            else:
                entry.env.setdefault(change.name, EnvRecord(change.prefix, change.resolved))

    def text(self) -> str:
        return _ENCODER.encode(self).decode()


_decode = json_decoder(Record)
_ENCODER = msgspec.json.Encoder(enc_hook=lambda quantity: quantity.text)


def read_record(pod: Pod) -> Record | None:
    if (text := pod.metadata.annotations.get(RECORD_ANNOTATION)) is None:
        return None
    try:
        return _decode(text.encode())
    except msgspec.DecodeError:
        return None


def recorded_findings(record: Record, blocks: Iterable[Block]) -> Iterator[Finding]:
    """The changes in the record that the pod bears out."""
    for block in blocks:
        if (entry := record.entry(block)) is None:
            continue
        for section, resource, old in entry.old_values():
            new, noun = block.section(section).get(resource), f"{RESOURCE_NAMES[resource]} {section[:-1]}"
            if (section, resource) == ("limits", "cpu") and old and not new:
                rule, reason, text = "cpuLimit", "removed", f"{noun} {old} is removed"
            elif new and not old:
                rule = "requests" if section == "requests" else "memoryLimit"
                reason, text = "added", f"{noun} {new} is added"
            elif (section, resource) == ("requests", "memory") and new and old and new > old:
                rule, reason, text = "memoryLimit", "raised", f"{noun} {old} is raised to {new}"
            else:
                continue
            yield _recorded(rule, reason, block, text)
        if block.container and (names := [each.name for each in block.container.env if each.name in entry.env]):
            yield _recorded("runtimes", "pinned", block, f"the CPU count is pinned in {', '.join(names)}")


def as_submitted(pod: Pod, record: Record) -> Pod:
    """The pod with the recorded changes undone."""

    def undo(container: Container) -> Container:
        if (entry := record.containers.get(container.name)) is None:
            return container
        return replace(container, resources=_old_resources(container.resources, entry), env=old_env(container, entry))

    spec = replace(
        pod.spec,
        containers=tuple(map(undo, pod.spec.containers)),
        init_containers=tuple(map(undo, pod.spec.init_containers)),
    )
    if spec.resources is not None and record.pod is not None:
        spec.resources = _old_resources(spec.resources, record.pod)
    return replace(pod, spec=spec)


def old_env(container: Container, entry: BlockRecord) -> tuple[EnvVar, ...]:
    env = []
    for variable in container.env:
        if (change := entry.env.get(variable.name)) is None:
            env.append(variable)
        elif change.resource_field_ref:
            env.append(EnvVar(variable.name, value_from=ValueSource(change.resource_field_ref)))
        elif change.prefix:
            env.append(replace(variable, value=variable.value.removeprefix(change.prefix)))
    return tuple(env)


def _old_resources(resources: Resources | None, entry: BlockRecord) -> Resources:
    old = Resources({**resources.requests}, {**resources.limits}) if resources else Resources()
    for section, resource, value in entry.old_values():
        if value is None:
            getattr(old, section).pop(resource, None)
        else:
            getattr(old, section)[resource] = value
    return old


def _recorded(rule: str, reason: str, block: Block, text: str) -> Finding:
    return Finding(rule, "changed", reason, block.name, f"{block.title}: {text} (rules.{rule})", f"rules.{rule}")
