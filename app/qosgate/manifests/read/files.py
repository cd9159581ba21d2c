"""Reads files that get deployed as they are written."""

import os
from dataclasses import replace
from typing import Any

from qosgate.formats.yaml import YamlError, YamlMapping
from qosgate.kube.workloads import Workload
from qosgate.manifests.read import causes
from qosgate.manifests.read.causes import Cause
from qosgate.manifests.read.deployers import note_deployer
from qosgate.manifests.read.documents import Place, documents_in
from qosgate.manifests.read.items import FILES, Inventory, Item, doubt_about
from qosgate.manifests.read.limits import limits_in, may_have_limit, sidecar_limits
from qosgate.manifests.read.objects import identity_of, is_partial, objects_in, read_object, title_of
from qosgate.manifests.read.other_policies import note_other_policy
from qosgate.manifests.read.releases import cause_in, is_release, unjudged_release
from qosgate.manifests.read.sources import STDIN, Location, Source, Unread, real_path
from qosgate.patching.documents import found_at

ENCRYPTED = "Its file is encrypted with SOPS, whose checksum covers every value. Edit it with sops."

_PARTLY_UNREAD = "Another part of its file could not be read. Correct that first."
_PEEKED_BYTES = 1 << 20


def read_file(
    inventory: Inventory, source: Source | Unread, default_namespace: str, left: str | None = None, namespace: str = ""
) -> None:
    """`left` is why its objects are not to be edited. `namespace` is one that a kustomization moves them to."""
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
            _name_foreign_limits(inventory, Place(part, ()), document)
            continue
        for path, manifest in objects:
            if namespace and isinstance(manifest.get("metadata"), dict):
                manifest["metadata"]["namespace"] = namespace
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


def name_limits_in(inventory: Inventory, source: Source | Unread, cause: Cause) -> None:
    for part, value in documents_in(source):
        name_limits(inventory, Place(part, ()), value, cause)


def name_limits(inventory: Inventory, place: Place, value: Any, cause: Cause) -> None:
    if may_have_limit(place.part.text):
        owner = title_of(value)
        inventory.unjudged += [each.unjudged(each.location(*place), owner, cause) for each in limits_in(value)]


def _name_foreign_limits(inventory: Inventory, place: Place, value: Any) -> None:
    """In what makes no pod of its own."""
    named = len(inventory.unjudged)
    name_limits(inventory, place, value, cause_in(value))
    if len(inventory.unjudged) == named and is_release(value):
        location = Location(place.part.source.name, value.line)
        inventory.unjudged.append(unjudged_release(location, title_of(value) or "The release"))


def _read_object(inventory: Inventory, place: Place, manifest: YamlMapping, default_namespace: str) -> None:
    location = Location(place.part.source.name, manifest.line)
    try:
        reading = read_object(manifest, default_namespace)
    except YamlError as error:
        if "objects" in place.path or is_encrypted(manifest):
            name_limits(inventory, place, manifest, causes.PARAMETERS if "objects" in place.path else causes.SECRET)
        elif has_variable(error, manifest):
            name_limits(inventory, place, manifest, causes.VARIABLES)
        else:
            note_unread(inventory, Unread(location.file, error.line, error.problem), place.part.text, default_namespace)
        return
    if reading is None:
        _name_foreign_limits(inventory, place, manifest)
        note_other_policy(inventory, manifest, location)
        note_deployer(inventory, manifest, location)
        return
    value = reading.value
    if isinstance(value, Workload):
        if location.file != STDIN and is_partial(value.kind, value.pod):
            name_limits(inventory, place, manifest, causes.PARTIAL)
            return
        value = replace(value, file=location.file, line=location.line)
    for each in sidecar_limits(manifest, reading.template_path):
        inventory.unjudged.append(each.unjudged(each.location(*place), title_of(manifest), causes.SIDECAR))
    inventory.add(Item(value, identity_of(manifest), FILES, location, reading.template_path, place), reading.pod_spec)


def _peek(name: str) -> str | None:
    if not os.path.isfile(name):
        return None if os.path.isdir(name) else ""
    try:
        with open(name, "rb") as file:
            return file.read(_PEEKED_BYTES).decode(errors="replace")
    except OSError:
        return None
