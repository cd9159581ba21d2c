"""Edits to a JSON document."""

import copy
from collections.abc import Iterable
from typing import Any, Literal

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


def apply_edits(document: Any, edits: Iterable[Edit]) -> None:
    for op, path, value in edits:
        parent = value_at(document, path[:-1])
        if op == "remove":
            del parent[path[-1]]
        elif path[-1] == "-":
            parent.append(copy.deepcopy(value))
        else:
            parent[path[-1]] = copy.deepcopy(value)
