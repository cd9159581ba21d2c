"""Keeps an update of a patched pod from undoing the patch. No policy is read and nothing is denied.

Applying a bare Pod again asks for its original values back, which a running pod refuses. Where a submitted value is
the recorded original, the running pod's value is put in its place.
"""

from collections.abc import Iterator
from typing import Any

from qosgate.engine.changes import ResourceChange
from qosgate.engine.quota_file import VOLUME
from qosgate.engine.raises import RAISES_ANNOTATION
from qosgate.kube.blocks import Block, blocks_of
from qosgate.kube.pod import Container, EnvVar, Pod, has_room_for_annotations
from qosgate.patching.documents import Edit, JsonPath, value_at
from qosgate.patching.edits import annotation_edits, pod_edits
from qosgate.patching.mounts import files_after
from qosgate.patching.patch import JsonPatch, json_patch
from qosgate.patching.record import RECORD_ANNOTATION, BlockRecord, Record, read_record
from qosgate.patching.undo import old_env


def reapply_patch(submitted: Pod, running: Pod, submitted_spec: Any, running_spec: Any) -> JsonPatch:
    """The two specs are the pods' whole JSON, with the fields that `Pod` skips."""
    # Without its annotation, a container's quota file would be empty at its next start.
    keys = [file.annotation for file in files_after(running.spec, ()).values()]
    record = None if running.metadata.controller else read_record(running)
    if edits := _spec_edits(submitted, running, submitted_spec, running_spec, record) if record else []:
        keys.append(RECORD_ANNOTATION)
    held, asked = running.metadata.annotations, submitted.metadata.annotations
    lost = {key: held[key] for key in keys if key in held and held[key] != asked.get(key)}
    if RAISES_ANNOTATION in held and RAISES_ANNOTATION not in asked:
        lost[RAISES_ANNOTATION] = held[RAISES_ANNOTATION]
    if has_room_for_annotations({**asked, **lost}):
        edits += annotation_edits(submitted, lost)
    return json_patch(edits)


def _spec_edits(submitted: Pod, running: Pod, submitted_spec: Any, running_spec: Any, record: Record) -> list[Edit]:
    running_blocks = {block.name: block for block in blocks_of(running.spec)}
    changes: list[ResourceChange] = []
    edits: list[Edit] = []
    for block in blocks_of(submitted.spec):
        entry, live = record.entry(block), running_blocks.get(block.name)
        if entry is None or live is None:
            continue
        changes += _restored_resources(block, live, entry)
        asked, held = value_at(submitted_spec, block.path), value_at(running_spec, live.path)
        if block.container and live.container and _asks_for_originals(block.container, live.container, entry):
            edits += _restored_list(asked, held, block.path, "env", set(entry.env))
        if entry.mount is not None:
            edits += _restored_list(asked, held, block.path, "volumeMounts", {VOLUME})
    if any(entry.mount is not None for entry in record.containers.values()):
        edits += _restored_list(submitted_spec, running_spec, (), "volumes", {VOLUME})
    return pod_edits(submitted, changes) + edits


def _restored_list(asked: Any, held: Any, parent: JsonPath, key: str, ours: set[str]) -> Iterator[Edit]:
    """The running pod's list, if the two differ only in the entries with our names."""
    lists = asked.get(key) or [], held.get(key) or []
    others = [[entry for entry in each if entry.get("name") not in ours] for each in lists]
    if lists[0] != lists[1] and others[0] == others[1]:
        yield "add", ("spec", *parent, key), lists[1]


def _restored_resources(block: Block, live: Block, entry: BlockRecord) -> Iterator[ResourceChange]:
    for section, resource, original in entry.old_values():
        asked, held = block.section(section).get(resource), live.section(section).get(resource)
        if asked == original and asked != held:
            yield ResourceChange(block, section, resource, asked, held)


def _asks_for_originals(submitted: Container, running: Container, entry: BlockRecord) -> bool:
    """Whether the env differs, and each pinned variable is as it runs, as it was, or a merge of the two."""
    if not entry.env or submitted.env == running.env:
        return False
    held = {variable.name: variable for variable in running.env}
    was = {variable.name: variable for variable in old_env(running, entry)}
    asked = {variable.name: variable for variable in submitted.env}
    for name in entry.env.keys() & held.keys():
        merged = EnvVar(name, held[name].value, was[name].value_from) if name in was else None
        if asked.get(name) not in (held[name], was.get(name), merged):
            return False
    return True
