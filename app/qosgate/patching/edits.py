"""A decision's changes as edits to a pod: the one place that knows where in it a change goes.

The JSON Patch and the edit of a YAML file are both made from these.
"""

from collections.abc import Iterable, Mapping

from qosgate.engine.changes import Change, EnvChange, MountChange, ResourceChange
from qosgate.engine.raises import RAISES_ANNOTATION, Raise, raises_text, read_raises
from qosgate.kube.pod import Pod
from qosgate.patching.documents import Edit, JsonPath
from qosgate.patching.mounts import annotation_changes, mount_edits


def pod_edits(pod: Pod, changes: Iterable[Change], more_annotations: Mapping[str, str] | None = None) -> list[Edit]:
    """Narrow edits that apply in order. A missing parent is created along with its first child."""
    edits: list[Edit] = []
    created: set[JsonPath] = set()
    mounts, raises = [], {}
    for change in changes:
        if isinstance(change, ResourceChange):
            edits += resource_edits([change], created)
            if change.ceiling and change.new:
                raises[change.block.name] = Raise(change.ceiling.authors, change.new)
        elif isinstance(change, MountChange):
            mounts.append(change)
        else:
            edits.append(_env_edit(change, created))
    annotations: dict[str, str | None] = {}
    if mounts:
        edits += mount_edits(pod.spec, mounts)
        annotations = annotation_changes(pod, mounts)
    if raises:
        annotations[RAISES_ANNOTATION] = raises_text({**read_raises(pod), **raises})
    annotations.update(more_annotations or {})
    return edits + annotation_edits(pod, annotations)


def resource_edits(changes: Iterable[ResourceChange], created: set[JsonPath] | None = None) -> list[Edit]:
    """All that a resize can change. `created` are the parents that earlier edits have added."""
    created = set() if created is None else created
    return [_resource_edit(each, created) for each in changes if each.new is not None or _is_written(each)]


def annotation_edits(pod: Pod, annotations: Mapping[str, str | None]) -> list[Edit]:
    """None removes one."""
    if not pod.metadata.annotations:
        return [("add", ("metadata", "annotations"), annotations)] if annotations else []
    # Removals come last, since a YAML mapping that has been emptied takes another style.
    return [
        ("remove" if text is None else "add", ("metadata", "annotations", key), text)
        for key, text in sorted(annotations.items(), key=lambda pair: pair[1] is None)
    ]


def _is_written(change: ResourceChange) -> bool:
    """Not so for the default that a LimitRange has yet to give a sidecar, which an earlier webhook has injected."""
    return change.resource in getattr(change.block.written, change.section, ())


def _resource_edit(change: ResourceChange, created: set[JsonPath]) -> Edit:
    block, section = change.block, change.section
    path = "spec", *block.path, "resources"
    if change.new is None:
        return "remove", (*path, section, change.resource), None
    values = {change.resource: change.new.text}
    if block.written is None and _is_first(created, path):
        created.add((*path, section))
        return "add", path, {section: values}
    if not getattr(block.written, section, None) and _is_first(created, (*path, section)):
        return "add", (*path, section), values
    return "add", (*path, section, change.resource), change.new.text


def _env_edit(change: EnvChange, created: set[JsonPath]) -> Edit:
    block, entry = change.block, {"name": change.name, "value": change.value}
    path = "spec", *block.path, "env"
    if change.index is None:
        if block.container and not block.container.env and _is_first(created, path):
            return "add", path, [entry]
        return "add", (*path, "-"), entry
    if change.resolved is not None:
        return "replace", (*path, change.index), entry
    return "add", (*path, change.index, "value"), change.value


def _is_first(created: set[JsonPath], path: JsonPath) -> bool:
    is_first = path not in created
    created.add(path)
    return is_first
