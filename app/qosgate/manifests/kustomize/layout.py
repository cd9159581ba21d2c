"""Which kustomizations there are around the named files, and which files each one uses."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from qosgate.manifests.read.documents import Part, Place, documents_in
from qosgate.manifests.read.paths import KUSTOMIZATION_NAMES, repository_of
from qosgate.manifests.read.sources import STDIN, Reader, Source, Unread, is_within, real_path
from qosgate.patching import documents

_RESOURCE_KEYS = ("resources", "bases", "components")
_PATCH_KEYS = ("patchesStrategicMerge", "patches", "patchesJson6902")  # In the order in which they are applied.
_GENERATOR_KEYS = ("configMapGenerator", "secretGenerator")
_PLUGIN_KEYS = ("generators", "transformers", "validators")
_FILE_KEYS = {"path", "paths", "files", "envs", "env", "crds", "configurations", "valuesFile", "additionalValuesFiles"}
# Under these, a `path` leads through an object, or there is only data.
_NO_FILES = {"fieldSpecs", "fields", "patch", "valuesInline", "literals", "metadata", "pairs", "spec"}
_NO_FILES |= {"commonLabels", "commonAnnotations", "annotations"}
_NOT_SEARCHED = {".git", "node_modules", ".venv", "__pycache__"}
_LEVELS_ABOVE = 3
_WORD = re.compile(r"[\w./-]{1,200}")


class Reference(NamedTuple):
    path: str
    """Absolute, but with its links unresolved."""
    role: str
    """One of "resource", "patch", "data" for what a generator holds, and "other"."""


@dataclass(eq=False)
class Kustomization:
    folder: str
    file: str
    name: str
    """Its folder, as it is shown."""
    is_component: bool = False
    references: list[Reference] = field(default_factory=list)
    children: list["Kustomization"] = field(default_factory=list)
    patches: list[str | Place] = field(default_factory=list)
    """Its own, in order: files, and the places of those that are inline."""
    remote: str | None = None
    """The first thing that it would fetch, without any credentials."""
    unread: Unread | None = None
    needs: str | None = None
    """A flag without which it does not build."""
    has_absolute_path: bool = False
    namespace: str = ""

    def placements(self) -> list[tuple["Kustomization", str]]:
        """Its family, each with every namespace that a build would move its objects to. The outermost one wins."""
        found: dict[tuple[Kustomization, str], None] = {}

        def visit(each: Kustomization, outer: str) -> None:
            if (key := (each, outer or each.namespace)) not in found:
                found[key] = None
                for child in each.children:
                    visit(child, key[1])

        visit(self, "")
        return list(reversed(found))

    @cached_property
    def family(self) -> list["Kustomization"]:
        """Itself, after all that it builds on."""
        order: dict[Kustomization, None] = {}
        seen = set()

        def visit(each: Kustomization) -> None:
            if each not in seen:
                seen.add(each)
                for child in each.children:
                    visit(child)
                order[each] = None

        visit(self)
        return list(order)

    @cached_property
    def files(self) -> set[str]:
        """The real paths of all that a build reads."""
        paths = [path for each in self.family for path in (each.file, *(one.path for one in each.references))]
        return {real_path(path) for path in paths if os.path.isfile(path)}


class Layout:
    def __init__(self, reader: Reader, named: Mapping[str, str]) -> None:
        """`named` are the user's files, by their real paths."""
        self.reader, self.named = reader, named
        self._is_absolute = any(map(os.path.isabs, named.values()))
        self._by_folder: dict[str, Kustomization | None] = {}
        folders = {os.path.dirname(real) for real in named if real != STDIN and os.path.isfile(real)}
        tops = set(filter(None, map(_top_of, folders)))
        for top in sorted(top for top in tops if not any(top != other and is_within(top, other) for other in tops)):
            for folder, subfolders, files in os.walk(top):
                subfolders[:] = sorted(set(subfolders) - _NOT_SEARCHED)
                if not set(KUSTOMIZATION_NAMES).isdisjoint(files):
                    self._load(folder)
        found = list(filter(None, self._by_folder.values()))
        self.concerned = [each for each in found if not each.files.isdisjoint(named)]
        """Those that use a named file."""
        self.files_in_use = {file for each in self.concerned for file in each.files}
        self.bases = {child for each in found for child in each.children if child is not each}

    def shown(self, path: str) -> str:
        return self.named.get(real_path(path)) or (path if self._is_absolute else os.path.relpath(path))

    def read(self, path: str) -> Source | Unread:
        return self.reader.read(self.shown(path))

    def _load(self, folder: str) -> Kustomization | None:
        folder = real_path(folder)
        if folder not in self._by_folder:
            file = _kustomization_in(folder)
            found = self._by_folder[folder] = Kustomization(folder, file, self.shown(folder)) if file else None
            if found:
                self._read(found)
        return self._by_folder[folder]

    def _read(self, found: Kustomization) -> None:
        source = self.read(found.file)
        part, value = (None, source) if isinstance(source, Unread) else next(documents_in(source), (None, {}))
        if isinstance(value, Unread):
            found.unread = value
            # Any word of it may name a file.
            text = source.text if isinstance(source, Source) else ""
            for word in _WORD.findall(text):
                if os.path.exists(os.path.join(found.folder, word)) and not word.startswith("/"):
                    self._refer(found, word, "resource")
        elif isinstance(value, dict) and part is not None:
            found.is_component = value.get("kind") == "Component"
            found.namespace = str(value.get("namespace") or "")
            self._read_keys(found, part, value)

    def _read_keys(self, found: Kustomization, part: Part, value: dict[str, Any]) -> None:
        for key in _RESOURCE_KEYS:
            for _, entry in _entries(value, key):
                self._refer(found, str(entry), "resource")
        for key in _PATCH_KEYS:
            for index, entry in _entries(value, key):
                where: documents.JsonPath = (key, index, "patch") if isinstance(entry, dict) else (key, index)
                name = str(entry.get("path") or "\n") if isinstance(entry, dict) else str(entry)
                if "\n" not in name and not name.startswith("{"):
                    found.patches.append(self._refer(found, name, "patch"))
                elif isinstance(documents.found_at(value, where), str):
                    found.patches.append(Place(part, where))
        for key in _PLUGIN_KEYS:
            for _, entry in _entries(value, key):
                self._read_plugin(found, str(entry))
        for name in _file_names({key: each for key, each in value.items() if key not in _PATCH_KEYS + _GENERATOR_KEYS}):
            self._refer(found, name, "other")
        for name in _file_names([value.get(key) for key in _GENERATOR_KEYS]):
            self._refer(found, name, "data")
        if value.get("helmCharts"):
            found.needs = "--enable-helm"
            home = os.path.join(found.folder, str(documents.found_at(value, ("helmGlobals", "chartHome")) or "charts"))
            found.references += [Reference(str(each), "other") for each in Path(home).rglob("*") if each.is_file()]

    def _read_plugin(self, found: Kustomization, entry: str) -> None:
        """The configuration of a generator or transformer, inline or in a file, can name more files."""
        source: Source | Unread = Source("", entry)
        if "\n" not in entry and os.path.isfile(path := self._refer(found, entry, "other")):
            source = self.read(path)
        for part, value in documents_in(source):
            if isinstance(value, dict) and value.get("apiVersion") != "builtin":
                found.needs = "--enable-alpha-plugins"
            elif isinstance(value, dict) and value.get("kind") == "PatchTransformer":
                if isinstance(value.get("path"), str):
                    found.patches.append(self._refer(found, value["path"], "patch"))
                elif part.source.name and isinstance(value.get("patch"), str):
                    found.patches.append(Place(part, ("patch",)))
            # A function's program is named within an annotation.
            programs = [word for word in _WORD.findall(str(value)) if word.startswith("./")]
            for name in [*_file_names(value), *programs]:
                self._refer(found, name, "other")

    def _refer(self, found: Kustomization, name: str, role: str) -> str:
        path = os.path.normpath(os.path.join(found.folder, name))
        if not os.path.exists(path) and re.match(r"[\w+]+://|git(::|@)|[\w-]+(\.[\w-]+)+[/:]", name):
            found.remote = found.remote or re.sub(r"[^/]*@|[?#].*", "", name)
        else:
            found.has_absolute_path |= os.path.isabs(name)
            found.references.append(Reference(path, role))
            if os.path.isdir(path) and (child := self._load(path)):
                found.children.append(child)
        return path


def _kustomization_in(folder: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in KUSTOMIZATION_NAMES)), None)


def _top_of(folder: str) -> str | None:
    """Where to look for overlays: the whole repository, or else a few levels above the nearest kustomization."""
    if repository := repository_of(folder):
        return repository
    # Never all of a home, of /tmp or of the disk.
    chain = [each for each in (Path(folder), *Path(folder).parents) if len(each.parts) > 2 and each != Path.home()]
    nearest = next((level for level, each in enumerate(chain) if _kustomization_in(str(each))), None)
    if nearest is None:
        return os.getcwd() if Path.cwd() in chain else folder
    return str(chain[: nearest + _LEVELS_ABOVE + 1][-1])


def _entries(value: dict[str, Any], key: str) -> Iterator[tuple[int, Any]]:
    entries = value.get(key)
    return ((index, each) for index, each in enumerate(entries if isinstance(entries, list) else ()) if each)


def _file_names(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (
            name for inner, each in value.items() if inner not in _NO_FILES for name in _file_names(each, inner)
        )
    elif isinstance(value, list):
        yield from (name for each in value for name in _file_names(each, key))
    elif isinstance(value, str) and key in _FILE_KEYS and value and "\n" not in value:
        yield re.sub(r"^[^=/]*=", "", value) if key == "files" else value
