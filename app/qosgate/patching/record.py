"""The annotation qosgate.io/changes: what a pod held before it was patched, and why a limit stayed.

Anybody can write or erase it, so it is read defensively, and it explains but never grants.
It holds none of a team's env values, since annotations travel to logs and metrics where env does not.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from qosgate.engine.changes import Change, EnvChange, ResourceChange
from qosgate.engine.in_place import limits_given_back
from qosgate.kube.blocks import Block, Section, blocks_of
from qosgate.kube.pod import CPU, Pod, ResourceFieldRef, encode_json, json_decoder
from qosgate.kube.quantity import Quantity

RECORD_ANNOTATION = "qosgate.io/changes"

OldValues = dict[str, Quantity | None]


class EnvRecord(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """With no field, the variable was added."""

    prefix: str = ""
    resource_field_ref: ResourceFieldRef | None = None
    replaced: str = ""


class BlockRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """Null stands for a value that was not there."""

    requests: OldValues = {}
    limits: OldValues = {}
    env: dict[str, EnvRecord] = {}
    mount: str | None = None
    """The name of the quota file that was mounted, which is empty if none was."""
    in_place: bool = msgspec.field(default=False, name="inPlace")
    """Whether all that was done to it was done while it ran."""

    def old_values(self) -> Iterator[tuple[Section, str, Quantity | None]]:
        for resource, value in self.requests.items():
            yield "requests", resource, value
        for resource, value in self.limits.items():
            yield "limits", resource, value


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    version: Literal[1]
    containers: dict[str, BlockRecord] = {}
    pod: BlockRecord | None = None
    kept: dict[str, list[str]] = {}
    """Why a container keeps its CPU limit. The pod's own limit is under the name ""."""

    def entry(self, block: Block) -> BlockRecord | None:
        return self.containers.get(block.container.name) if block.container else self.pod

    def add(self, changes: Iterable[Change]) -> None:
        """The first write wins: when called again, the webhook sees other webhooks' values, not the author's."""
        for change in changes:
            if (name := change.block.name) is None:
                entry = self.pod = self.pod or BlockRecord()
            else:
                entry = self.containers.get(name) or self.containers.setdefault(name, BlockRecord())
            if isinstance(change, ResourceChange):
                values = entry.requests if change.section == "requests" else entry.limits
                values.setdefault(change.resource, change.old)
            elif isinstance(change, EnvChange):
                entry.env.setdefault(change.name, EnvRecord(change.prefix, change.resolved, change.replaced))
            elif entry.mount is None:
                entry.mount = change.old.name if change.old else ""

    def cpu_limits(self) -> dict[str | None, Quantity]:
        """Those that were removed or raised, as they were, by the block's name."""
        entries: dict[str | None, BlockRecord | None] = {None: self.pod}
        entries.update(self.containers.items())
        return {name: limit for name, entry in entries.items() if entry and (limit := entry.limits.get(CPU))}

    @property
    def is_in_place(self) -> bool:
        return self.pod is None and all(each.in_place for each in self.containers.values())

    def summary(self) -> str:
        removed = [f"{name or 'the pod'} had a CPU limit of {limit}" for name, limit in self.cpu_limits().items()]
        kept = [f"{name or 'the pod'} keeps its CPU limit for {' and '.join(why)}" for name, why in self.kept.items()]
        return "; ".join(removed + kept)

    def text(self) -> str:
        return encode_json(self).decode()


_decode = json_decoder(Record)


def read_record(pod: Pod) -> Record | None:
    if (text := pod.metadata.annotations.get(RECORD_ANNOTATION)) is None:
        return None
    try:
        return _decode(text.encode())
    except msgspec.DecodeError:
        return None


def is_patched(pod: Pod) -> bool:
    """Whether it runs with some value of qosgate's. An undo leaves the record, and any pins, which then do nothing."""
    record = read_record(pod)
    return record is not None and (bool(limits_given_back(pod, record.cpu_limits())) or has_added_values(pod, record))


def has_added_values(pod: Pod, record: Record) -> bool:
    """Any but a CPU limit, none of which a resize could take away."""
    return any(
        (section, resource) != ("limits", CPU) and block.section(section).get(resource) != old
        for block in blocks_of(pod.spec)
        if (entry := record.entry(block))
        for section, resource, old in entry.old_values()
    )
