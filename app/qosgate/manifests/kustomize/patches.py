"""Rewrites a kustomization's patch, so that the object which goes through it comes out with some differences."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from qosgate.manifests.edit.differences import REMOVED, Difference, Key, index_of, merge_edits
from qosgate.manifests.edit.texts import edited, value_of
from qosgate.patching.documents import Edit, JsonPath
from qosgate.patching.patch import pointer_to

_CONTAINER_LISTS = ("containers", "initContainers")


def with_differences(
    text: str, differences: Sequence[Difference], built: Any, indexes: Mapping[str, int]
) -> str | None:
    """`built` is the object as it comes out now. `indexes` are those that the patch has for containers, by name."""
    # Additions come first, so that no list is empty on the way.
    for each in sorted(differences, key=lambda each: each.value is REMOVED):
        patch = value_of(text)
        edits = _operation_edits(patch, each, built, indexes) if isinstance(patch, list) else merge_edits(patch, each)
        if (result := edited(text, edits)) is None:
            return None
        text = result
    return text


def covers(text: str, difference: Difference, built: Any) -> bool:
    """Whether the JSON Patch writes that part of the object, or a whole that holds it."""
    path = _by_index(difference.path, built, {})
    return any(_depth_written(each, difference.path, path) for each in value_of(text))


def without_need_of(text: str, removed: Sequence[JsonPath]) -> str | None:
    """A JSON Patch that no longer fails once those values are gone from its input. `add` also replaces."""
    ends = tuple(pointer_to(path[-2:]) for path in removed)
    replacing = [
        index
        for index, each in enumerate(value_of(text))
        if isinstance(each, dict) and each.get("op") == "replace" and str(each.get("path")).endswith(ends)
    ]
    return edited(text, [("add", (index, "op"), "add") for index in replacing])


def _operation_edits(
    operations: list[Any], difference: Difference, built: Any, indexes: Mapping[str, int]
) -> list[Edit]:
    path = _by_index(difference.path, built, indexes)
    for index, operation in reversed(list(enumerate(operations))):
        depth = _depth_written(operation, difference.path, path)
        if depth is None:
            continue
        if depth < len(path):
            inner = merge_edits(operation["value"], Difference(difference.path[depth:], difference.value))
            return [(op, (index, "value", *at), value) for op, at, value in inner]
        return [
            ("remove", (index,), None) if difference.value is REMOVED else ("add", (index, "value"), difference.value)
        ]
    if difference.value is REMOVED:
        return [("add", ("-",), {"op": "remove", "path": pointer_to(path)})]
    return [("add", ("-",), {"op": "add", "path": pointer_to(path), "value": difference.value})]


def _depth_written(operation: Any, keyed: Sequence[Any], path: JsonPath) -> int | None:
    """How many of the path's steps lead to what the operation writes, if that holds the rest."""
    if not isinstance(operation, dict) or operation.get("op") not in ("add", "replace"):
        return None
    pointer, value = str(operation.get("path")), operation.get("value")
    for depth, step in enumerate(keyed, 1):
        is_that_entry = isinstance(step, Key) and isinstance(value, dict) and value.get(step.field) == step.value
        if is_that_entry and re.fullmatch(re.escape(pointer_to(path[: depth - 1])) + r"/(-|[0-9]+)", pointer):
            return depth
        if not isinstance(step, Key) and pointer == pointer_to(path[:depth]):
            return depth
    return None


def _by_index(keyed: Sequence[Any], built: Any, indexes: Mapping[str, int]) -> JsonPath:
    path: list[str | int] = []
    for step in keyed:
        index = index_of(built, step)
        built = None if index is None else built[index]
        if not isinstance(step, Key):
            path.append(step)
        elif path[-1] in _CONTAINER_LISTS and step.value in indexes:
            path.append(indexes[step.value])
        else:
            path.append("-" if index is None else index)
    return tuple(path)
