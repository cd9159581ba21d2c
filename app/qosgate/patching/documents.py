"""Edits to a JSON document."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from qosgate.kube.pod import COMPUTE_RESOURCES

JsonPath = tuple[str | int, ...]
Edit = tuple[Literal["add", "replace", "remove"], JsonPath, Any]
"""As in JSON Patch."""


def value_at(document: Any, path: JsonPath) -> Any:
    for step in path:
        document = document[step]
    return document


def found_at(document: Any, path: JsonPath) -> Any:
    """None where the path leads nowhere."""
    try:
        return value_at(document, path)
    except (LookupError, TypeError):
        return None


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    """Each with its key or index."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def resource_paths(value: Any, path: JsonPath = (), key: object = "") -> Iterator[JsonPath]:
    """Of every CPU or memory request and limit. `key` is the one that holds `value`."""
    if key in ("limits", "requests") and isinstance(value, dict):
        yield from ((*path, each) for each in COMPUTE_RESOURCES if isinstance(value.get(each), str | int | float))
    for inner, each in children(value):
        yield from resource_paths(each, (*path, inner), inner)


def apply_edits(document: Any, edits: Iterable[Edit]) -> None:
    for op, path, value in edits:
        parent = value_at(document, path[:-1])
        if op == "remove":
            del parent[path[-1]]
        elif path[-1] == "-":
            parent.append(copy.deepcopy(value))
        else:
            parent[path[-1]] = copy.deepcopy(value)
