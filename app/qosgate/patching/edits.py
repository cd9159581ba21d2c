"""A decision's changes as edits to a document: the one place that knows where in a pod a change goes.

The JSON Patch and the edit of a YAML file are both made from these.
"""

import copy
from collections.abc import Iterable
from typing import Any, Literal

from qosgate.engine.changes import Change, EnvChange, ResourceChange

Path = tuple[str | int, ...]
Edit = tuple[Literal["add", "replace", "remove"], Path, Any]
"""As in JSON Patch, with the path from the pod spec."""


def spec_edits(changes: Iterable[Change]) -> list[Edit]:
    """Narrow edits that apply in order. A missing parent is created along with its first child."""
    edits: list[Edit] = []
    created: set[Path] = set()
    for change in changes:
        if isinstance(change, ResourceChange):
            edits.append(_resource_edit(change, created))
        else:
            edits.append(_env_edit(change, created))
    return edits


def _resource_edit(change: ResourceChange, created: set[Path]) -> Edit:
    block, section = change.block, change.section
    if change.new is None:
        return "remove", (*block.path, "resources", section, change.resource), None
    values = {change.resource: change.new.text}
    if block.written is None and _first(created, block.path, "resources"):
        created.add((*block.path, section))
        return "add", (*block.path, "resources"), {section: values}
    if not getattr(block.written, section, None) and _first(created, block.path, section):
        return "add", (*block.path, "resources", section), values
    return "add", (*block.path, "resources", section, change.resource), change.new.text


def _env_edit(change: EnvChange, created: set[Path]) -> Edit:
    block, entry = change.block, {"name": change.name, "value": change.value}
    if change.index is None:
        if block.container and not block.container.env and _first(created, block.path, "env"):
            return "add", (*block.path, "env"), [entry]
        return "add", (*block.path, "env", "-"), entry
    if change.resolved is not None:
        return "replace", (*block.path, "env", change.index), entry
    return "add", (*block.path, "env", change.index, "value"), change.value


def _first(created: set[Path], parent: Path, key: str) -> bool:
    if (*parent, key) in created:
        return False
    created.add((*parent, key))
    return True


def value_at(document: Any, path: Path) -> Any:
    for step in path:
        document = document[step]
    return document


def apply_edits(document: Any, edits: Iterable[Edit]) -> None:
    for op, path, value in edits:
        parent = value_at(document, path[:-1])
        if op == "remove":
            del parent[path[-1]]
        elif path[-1] == "-":
            parent.append(copy.deepcopy(value))
        else:
            parent[path[-1]] = copy.deepcopy(value)
