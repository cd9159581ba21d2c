"""Learns where a built value comes from, by writing a mark beside each one and seeing which marks come through.

A mark is one more key, so Kustomize merges and replaces it along with its neighbours and never reads it.
"""

import contextlib
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from qosgate.formats.spans import spans_of
from qosgate.manifests.edit.splices import Splice, Splicer, spliced
from qosgate.manifests.kustomize.layout import Kustomization, Layout
from qosgate.manifests.read.documents import Part, Place, as_yaml, documents_in, parse
from qosgate.manifests.read.files import is_encrypted
from qosgate.manifests.read.items import KustomizePatch
from qosgate.manifests.read.objects import objects_in
from qosgate.manifests.read.sources import Location, Source, real_path
from qosgate.patching.documents import Edit, JsonPath, children, found_at, resource_paths

PREFIX = "qosgate-mark-"

_ORIGIN = f"{PREFIX}origin"
_ONE_VALUE = re.compile(r"(.*/(?:limits|requests)/)(cpu|memory)")
_BLOCK_HEADER = re.compile(r"\|[^\n]*\n(?=\s*?^( +)\S)", re.MULTILINE)
_CONTAINER_INDEX = re.compile(r"/(?:containers|initContainers)/([0-9]{1,6})/")


class Site(NamedTuple):
    """Where a value or an object is written."""

    location: Location
    place: Place | None = None
    patch: KustomizePatch | None = None
    container_index: int | None = None
    amount: str = ""


class Tracer:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._sites: dict[str, Site] = {}
        self._patches: dict[str | Place, list[KustomizePatch]] = {}
        self._patch_keys: dict[KustomizePatch, str] = {}
        self._marked: set[str] = set()
        self._splices: dict[Source, list[Splice]] = {}
        self.encrypted: set[Source] = set()

    def marked_texts(self, kustomizations: list[Kustomization]) -> dict[Source, str]:
        for each in dict.fromkeys(member for one in kustomizations for member in one.family):
            for patch in each.patches:
                self.patches_in(patch)
            for path, role in each.references:
                if role == "resource" and real_path(path) in each.files - self._marked:
                    self._marked.add(real_path(path))
                    self._mark_resources(path)
        return {source: spliced(source.text, splices) for source, splices in self._splices.items()}

    def patches_in(self, where: str | Place) -> list[KustomizePatch]:
        key = real_path(where) if isinstance(where, str) else where
        if key not in self._patches:
            parts = self._parts_in(where) if isinstance(where, str) else _inline_parts(where)
            self._patches[key] = [self._mark_patch(part, value) for part, value in parts]
        return self._patches[key]

    def origin_of(self, built: Any) -> Site | None:
        return self._sites.get(str(built.get(_ORIGIN)))

    def patches_of(self, built: Any, kustomization: Kustomization) -> tuple[KustomizePatch, ...]:
        patches = (patch for each in kustomization.family for one in each.patches for patch in self.patches_in(one))
        return tuple(patch for patch in patches if self._patch_keys[patch] in built)

    def site_of(self, built: Any, path: JsonPath) -> Site | None:
        """Of the request or limit at that path."""
        return self._sites.get(str(found_at(built, (*path[:-1], f"{PREFIX}{path[-1]}"))))

    def _parts_in(self, path: str) -> list[tuple[Part, Any]]:
        source = self._layout.read(path) if real_path(path) in self._layout.files_in_use else None
        if not isinstance(source, Source):
            return []
        parts = [(part, value) for part, value in documents_in(source) if isinstance(value, dict | list)]
        if any(is_encrypted(value) for _, value in parts):
            self.encrypted.add(source)
        return parts

    def _mark_resources(self, path: str) -> None:
        for part, document in self._parts_in(path):
            objects = [(at, each) for at, each in objects_in(document) if "kind" in each and each.get("metadata")]
            if objects and "CustomResourceDefinition" not in [each["kind"] for _, each in objects]:
                splicer = Splicer(part.text)
                edits = list(self._value_marks(part, splicer, document, None))
                for at, each in objects:
                    site = Site(Location(part.source.name, each.line), Place(part, at))
                    edits.append(("add", (*at, _ORIGIN), self._name(site)))
                self._write(part, splicer, edits)

    def _mark_patch(self, part: Part, value: Any) -> KustomizePatch:
        patch, splicer = KustomizePatch(part, isinstance(value, list)), Splicer(part.text)
        key = self._patch_keys[patch] = f"{PREFIX}{len(self._patch_keys)}"
        edits = list(self._value_marks(part, splicer, value, patch))
        if patch.is_json_patch:
            edits.append(("add", ("-",), {"op": "add", "path": f"/{key}", "value": "seen"}))
        else:
            edits.append(("add", (key,), "seen"))
        self._write(part, splicer, edits)
        return patch

    def _value_marks(self, part: Part, splicer: Splicer, document: Any, patch: KustomizePatch | None) -> Iterator[Edit]:
        def name(path: JsonPath, pointer: str = "") -> str:
            line = part.line + (0 if part.unquoted else splicer.root.line_of(path) - 1)
            index = _CONTAINER_INDEX.search(pointer)
            location, amount = Location(part.source.name, line), str(found_at(document, path))
            return self._name(Site(location, None, patch, int(index[1]) if index else None, amount))

        if patch is None or not patch.is_json_patch:
            yield from (("add", (*at[:-1], f"{PREFIX}{at[-1]}"), name(at)) for at in resource_paths(document))
            return
        writing = [(i, each) for i, each in enumerate(document) if isinstance(each, dict) and "value" in each]
        writing = [(index, each) for index, each in writing if each.get("op") != "test"]
        for index, each in writing:
            pointer = str(each.get("path"))
            for at in resource_paths(each["value"], (index, "value"), pointer.rpartition("/")[2]):
                yield "add", (*at[:-1], f"{PREFIX}{at[-1]}"), name(at, f"{pointer}/")
        for index, each in writing:
            if one := _ONE_VALUE.fullmatch(pointer := str(each.get("path"))):
                mark = {"op": "add", "path": f"{one[1]}{PREFIX}{one[2]}", "value": name((index, "value"), pointer)}
                yield "add", ("-",), mark

    def _name(self, site: Site) -> str:
        """The same for a value that an anchor shares, so that it is marked once."""
        name = f"site-{hash(site) & (1 << 64) - 1:x}"
        self._sites[name] = site
        return name

    def _write(self, part: Part, splicer: Splicer, edits: list[Edit]) -> None:
        with contextlib.suppress(yaml.YAMLError, ValueError, LookupError):
            text = spliced(part.text, [splice for edit in edits for splice in splicer.splices(edit)])
            self._splices.setdefault(part.source, []).append(Splice(part.start, part.end, part.written(text)))


def without_marks(value: Any) -> Any:
    """In place, so that each mapping keeps its line."""
    if isinstance(value, dict):
        for key in [key for key in value if key.startswith(PREFIX)]:
            del value[key]
    for _, each in children(value):
        without_marks(each)
    return value


def _inline_parts(place: Place) -> list[tuple[Part, Any]]:
    outer, text = place.part, place.part.text
    span = spans_of(as_yaml(text)).entries_along(place.path)[-1].value.target
    start, end, line = outer.start + span.start, outer.start + span.end, outer.line + span.line - 1
    body = _BLOCK_HEADER.match(text, span.start, span.end)
    if body is None:
        parts = [Part(outer.source, start, end, line, unquoted=span.value)]
    else:
        start = outer.start + body.end()
        breaks = [
            each.start()
            for each in re.compile(f"^{body[1]}---", re.MULTILINE).finditer(outer.source.text, start + 1, end)
        ]
        parts = [
            Part(outer.source, first, last, line + 1 + outer.source.text.count("\n", start, first), indent=body[1])
            for first, last in pairwise([start, *breaks, end])
        ]
    try:
        values = [(part, [each for each in parse(part.text) if each is not None]) for part in parts]
    except ValueError:
        return []
    return [(part, found[0]) for part, found in values if len(found) == 1 and isinstance(found[0], dict | list)]
