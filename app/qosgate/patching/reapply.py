"""Lets `kubectl apply` of an unchanged bare Pod succeed again after that Pod was patched.

The update asks for the original values back, which a running pod refuses. Where a submitted value is the
recorded original, the running pod's value is put in its place. No policy is read and nothing is denied.
"""

from collections.abc import Iterator
from typing import Any

from qosgate.engine.changes import ResourceChange
from qosgate.kube.blocks import Block, blocks_of
from qosgate.kube.pod import Container, EnvVar, Pod
from qosgate.patching.edits import Edit, spec_edits, value_at
from qosgate.patching.patch import Patch, record_patch, spec_patch
from qosgate.patching.record import RECORD_ANNOTATION, BlockRecord, read_record
from qosgate.patching.undo import old_env


def reapply_patch(submitted: Pod, running: Pod, submitted_spec: Any, running_spec: Any) -> Patch:
    """The two specs are the pods' whole JSON, with the fields that `Pod` skips."""
    if running.metadata.controller is not None or (record := read_record(running)) is None:
        return []
    running_blocks = {block.name: block for block in blocks_of(running.spec)}
    changes: list[ResourceChange] = []
    env_edits: list[Edit] = []
    for block in blocks_of(submitted.spec):
        entry, live = record.entry(block), running_blocks.get(block.name)
        if entry is None or live is None:
            continue
        changes += _restored_resources(block, live, entry)
        if block.container and live.container and _asks_for_originals(block.container, live.container, entry):
            env = value_at(running_spec, live.path).get("env", [])
            if _unpinned(value_at(submitted_spec, block.path).get("env", []), entry) == _unpinned(env, entry):
                env_edits.append(("add", (*block.path, "env"), env))
    patch = spec_patch(spec_edits(changes) + env_edits)
    text = running.metadata.annotations[RECORD_ANNOTATION]
    if patch and submitted.metadata.annotations.get(RECORD_ANNOTATION) != text:
        patch += record_patch(submitted, text)
    return patch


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


def _unpinned(env: list[dict[str, Any]], entry: BlockRecord) -> list[dict[str, Any]]:
    return [variable for variable in env if variable.get("name") not in entry.env]
