"""What tells two manifests apart, with the entries of lists known by name, as a strategic merge patch knows them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from qosgate.patching.documents import Edit, JsonPath, children

REMOVED = object()

_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
}


class Key(NamedTuple):
    """The entry of a list that has this value in this field."""

    field: str
    value: Any


class Difference(NamedTuple):
    path: tuple[Any, ...]
    """Of keys, indexes and `Key`s."""
    value: Any


def differences(old: Any, new: Any, path: tuple[Any, ...] = ()) -> Iterator[Difference]:
    """An empty mapping is as good as none."""
    if old == new:
        return
    name = path[-1] if path else ""
    if isinstance(old, list) and isinstance(new, list):
        if name == "items" and len(old) == len(new) and all(each in old for each in new):
            return
        if (keyed := _keyed(old, name)) is not None and (others := _keyed(new, name)) is not None:
            old, new = keyed, others
        elif len(old) == len(new) and name != "items":
            old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield Difference(path, new)
        return
    for key, value in new.items():
        if key in old:
            yield from differences(old[key], value, (*path, key))
        elif value != {}:
            yield Difference((*path, key), value)
    yield from (Difference((*path, key), REMOVED) for key, value in old.items() if key not in new and value != {})


def is_same(one: Any, other: Any) -> bool:
    """For all that Kubernetes makes of them."""
    return next(differences(one, other), None) is None and sorted(_orders(one)) == sorted(_orders(other))


def index_of(collection: Any, step: Any) -> Any:
    if isinstance(collection, dict):
        return step if step in collection else None
    if not isinstance(collection, list):
        return None
    if isinstance(step, Key):
        matches = (isinstance(each, dict) and each.get(step.field) == step.value for each in collection)
        return next((index for index, is_match in enumerate(matches) if is_match), None)
    return step if isinstance(step, int) and step < len(collection) else None


def merge_edits(document: Any, difference: Difference) -> list[Edit]:
    """Makes it in a manifest, or in a strategic merge patch. Removing what is not there asks the merge to."""
    at: JsonPath = ()
    for depth, step in enumerate(difference.path):
        index, is_last = index_of(document, step), depth == len(difference.path) - 1
        if index is None or (document[index] is None and not is_last):
            nested = _nested(difference.path[depth:], difference.value)
            if isinstance(step, Key):
                return [("add", (*at, "-"), nested[0])]
            return [("add", (*at, step), nested[step])]
        if is_last and difference.value is REMOVED:
            is_only_entry = isinstance(document, list) and len(document) == 1
            path = at if is_only_entry else (*at, index)
            return [] if document[index] is None else [("remove", path, None)]
        document, at = document[index], (*at, index)
    return [("add", at, difference.value)]


def _nested(path: tuple[Any, ...], value: Any) -> Any:
    if not path:
        return None if value is REMOVED else value
    step, inner = path[0], _nested(path[1:], value)
    return [{step.field: step.value} | (inner or {"$patch": "delete"})] if isinstance(step, Key) else {step: inner}


def _keyed(entries: list[Any], name: Any) -> dict[Key, Any] | None:
    field = _MERGE_KEYS.get(name)
    if field is None or not all(isinstance(each, dict) and isinstance(each.get(field), str) for each in entries):
        return None
    keyed = {Key(field, each[field]): each for each in entries}
    return keyed if len(keyed) == len(entries) else None


def _orders(value: Any) -> Iterator[list[str]]:
    """Of the lists whose order counts. A variable can refer only to those before it."""
    for key, each in children(value):
        if isinstance(each, list) and (key in ("containers", "initContainers") or (key == "env" and "$(" in str(each))):
            yield [str(entry.get("name")) for entry in each if isinstance(entry, dict)]
        yield from _orders(each)
