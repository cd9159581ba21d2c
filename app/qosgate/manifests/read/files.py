"""Reads files that get deployed as they are written."""

import os
from dataclasses import replace
from typing import Any

from qosgate.formats.yaml import YamlError, YamlMapping
from qosgate.kube.workloads import Workload
from qosgate.manifests.read.deployers import note_deployer
from qosgate.manifests.read.documents import Place, documents_in
from qosgate.manifests.read.items import FILES, Inventory, Item, doubt_about
from qosgate.manifests.read.limits import limits_in, sidecar_limits
from qosgate.manifests.read.objects import identity_of, is_partial, objects_in, read_object, title_of
from qosgate.manifests.read.sources import STDIN, Location, Source, Unread, real_path
from qosgate.patching.documents import found_at

NO_POD = "qosgate cannot tell what pods come of it. Run `qosgate scan` to judge those."
ENCRYPTED = "Its file is encrypted with SOPS, whose checksum covers every value. Edit it with sops."

VARIABLES = "its variables are not filled in. Check it once they are."
SIDECAR = "it is a sidecar's, which is not in the file. Run `qosgate scan` to judge that."

_PARTLY_UNREAD = "Another part of its file could not be read. Correct that first."
_PARTIAL = "it seems to be part of a patch, as a container has no image. Check the whole that it belongs to."
_PARAMETERS = "the Template's parameters are not filled in. Check the output of `oc process`."
_PEEKED_BYTES = 1 << 20


def read_file(inventory: Inventory, source: Source | Unread, default_namespace: str, left: str | None = None) -> None:
    """`left` is why its objects are not to be edited."""
    if isinstance(source, Unread):
        note_unread(inventory, source, _peek(source.file), default_namespace)
        return
    first_item, first_unread, has_objects = len(inventory.items), len(inventory.unread), False
    for part, document in documents_in(source):
        if isinstance(document, Unread):
            note_unread(inventory, document, part.text, default_namespace)
            continue
        has_objects |= isinstance(document, dict) and "kind" in document
        left = ENCRYPTED if is_encrypted(document) else left
        objects = list(objects_in(document))
        if not any("kind" in each or "metadata" in each for _, each in objects):
            name_limits(inventory, Place(part, ()), document, NO_POD)
            continue
        for path, manifest in objects:
            _read_object(inventory, Place(part, path), manifest, default_namespace)
    if len(inventory.unread) > first_unread:
        left = _PARTLY_UNREAD
    elif source.name == STDIN and not has_objects and len(inventory.items) == first_item:
        message = "Standard input holds no Kubernetes object. Did the command before the pipe fail?"
        inventory.unread.append(Unread(STDIN, None, message))
    for item in inventory.items[first_item:]:
        item.left = left


def note_unread(inventory: Inventory, unread: Unread, text: str | None, default_namespace: str) -> None:
    inventory.unread.append(unread)
    real = real_path(unread.file)
    folder = real if unread.file == STDIN or os.path.isdir(real) else os.path.dirname(real)
    if doubt := doubt_about(unread.file, folder, text, default_namespace):
        inventory.doubts.append(doubt)


def has_variable(error: YamlError, manifest: Any) -> bool:
    """Whether it is a workload that failed for a ${VARIABLE}, such as Flux fills in."""
    return "${" in error.problem and identity_of(manifest).kind not in ("LimitRange", "HorizontalPodAutoscaler")


def is_encrypted(document: Any) -> bool:
    return found_at(document, ("sops", "mac")) is not None


def name_limits_in(inventory: Inventory, source: Source | Unread, why: str) -> None:
    for part, value in documents_in(source):
        name_limits(inventory, Place(part, ()), value, why)


def name_limits(inventory: Inventory, place: Place, value: Any, why: str) -> None:
    if "limit" in place.part.text.lower():
        owner = title_of(value)
        inventory.unjudged += [each.unjudged(each.location(*place), owner, why) for each in limits_in(value)]


def _read_object(inventory: Inventory, place: Place, manifest: YamlMapping, default_namespace: str) -> None:
    location = Location(place.part.source.name, manifest.line)
    try:
        reading = read_object(manifest, default_namespace)
    except YamlError as error:
        if "objects" in place.path or is_encrypted(manifest):
            name_limits(inventory, place, manifest, _PARAMETERS if "objects" in place.path else "it is encrypted.")
        elif has_variable(error, manifest):
            name_limits(inventory, place, manifest, VARIABLES)
        else:
            note_unread(inventory, Unread(location.file, error.line, error.problem), place.part.text, default_namespace)
        return
    if reading is None:
        name_limits(inventory, place, manifest, NO_POD)
        note_deployer(inventory, manifest, location)
        return
    value = reading.value
    if isinstance(value, Workload):
        if location.file != STDIN and is_partial(value.kind, value.pod):
            name_limits(inventory, place, manifest, _PARTIAL)
            return
        value = replace(value, file=location.file, line=location.line)
    for each in sidecar_limits(manifest, reading.template_path):
        inventory.unjudged.append(each.unjudged(each.location(*place), title_of(manifest), SIDECAR))
    inventory.items.append(Item(value, identity_of(manifest), FILES, location, reading.template_path, place))


def _peek(name: str) -> str | None:
    if not os.path.isfile(name):
        return None if os.path.isdir(name) else ""
    try:
        with open(name, "rb") as file:
            return file.read(_PEEKED_BYTES).decode(errors="replace")
    except OSError:
        return None
