"""Adds what kustomizations build to an inventory, each object with the places that it comes from."""

import re
from dataclasses import replace
from typing import Any

from qosgate.formats.yaml import YamlError, YamlMapping
from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import COMPUTE_RESOURCES, CPU
from qosgate.kube.workloads import Workload
from qosgate.manifests.kustomize.builder import Builder
from qosgate.manifests.kustomize.layout import Kustomization, Layout
from qosgate.manifests.kustomize.marks import Site, Tracer, without_marks
from qosgate.manifests.read import causes
from qosgate.manifests.read.deployers import note_deployer
from qosgate.manifests.read.documents import documents_in, parse
from qosgate.manifests.read.files import (
    ENCRYPTED,
    has_variable,
    name_limits_in,
    note_unread,
    read_file,
)
from qosgate.manifests.read.items import Doubt, Inventory, Item, Unit
from qosgate.manifests.read.limits import Limit, limits_in, sidecar_limits
from qosgate.manifests.read.objects import identity_of, is_partial, objects_in, read_object, title_of
from qosgate.manifests.read.other_policies import may_enforce, note_other_policy
from qosgate.manifests.read.programs import ProgramError
from qosgate.manifests.read.releases import cause_in, is_release, unjudged_release
from qosgate.manifests.read.sources import Location, Source, Unread, real_path
from qosgate.patching.documents import found_at, resource_paths

_UNTRACED = "qosgate cannot tell which file it comes from. Make the change by hand."
# Kustomize's other errors can repeat a line of a Secret.
_SAFE_CAUSES = re.compile(
    r"[\w./+-]+: no such file or directory|no (?:matches for|resource matches)[\w ]*|already registered id: \S+"
    r"|(?:replace|remove|add) operation does not apply|testing value \S+ failed|yaml: line \d+|in File: \S+"
    r"|missing (?:metadata\.name|kind)|unable to parse SM or JSON patch|external plugins disabled|cycle detected"
)


def read_kustomizations(
    inventory: Inventory, layout: Layout, builder: Builder, default_namespace: str, *, with_bases: bool
) -> None:
    buildable = [each for each in layout.concerned if not each.is_component]
    named = {each for each in buildable if real_path(each.file) in layout.named}
    below_named = {member for each in named for member in each.family if member is not each}
    judged = [each for each in buildable if each not in layout.bases or (each in named and each not in below_named)]
    reader = _BuildReader(inventory, layout, builder, default_namespace)
    unbuilt = reader.read(buildable if with_bases else judged, set(judged))
    if reader.not_tried:
        number = f"{len(reader.not_tried):,} of {len(judged):,}"
        inventory.notes.append(f"The files of {number} overlays are judged unbuilt, since {reader.not_tried[0]}")
    built = {member for each in judged if each not in unbuilt for member in each.family}
    for each in judged:
        if why := unbuilt.get(each):
            reader.hold(each, why, built)
    in_use = {member for each in judged for member in each.family}
    for each in layout.concerned:
        for path, role in each.references:
            if role == "data" and real_path(path) in layout.named:
                name_limits_in(inventory, layout.read(path), causes.NO_POD)
        if each not in in_use:
            reader.hold(each, f"no overlay builds {each.name}. Make the change by hand.", built)


def objects_built(text: str) -> list[YamlMapping]:
    return [each for _, value in documents_in(Source("", text)) for _, each in objects_in(value)]


class _BuildReader:
    def __init__(self, inventory: Inventory, layout: Layout, builder: Builder, default_namespace: str) -> None:
        self._inventory, self._layout, self._builder = inventory, layout, builder
        self._namespace = default_namespace
        self._tracer = Tracer(layout)
        self._held: set[tuple[str, str, str]] = set()
        self.not_tried: list[str] = []

    def read(self, wanted: list[Kustomization], judged: set[Kustomization]) -> dict[Kustomization, str]:
        """Gives those that could not be built, and why."""
        unbuilt = {each: why for each in wanted if (why := self._why_not_built(each, each in judged))}
        wanted = [each for each in wanted if each not in unbuilt]
        outputs = self._builder.build(self._layout, wanted, self._tracer.marked_texts(wanted))
        # So that an error is never the marks' doing, and has the file's own line.
        failed = [each for each, output in outputs.items() if isinstance(output, ProgramError)]
        for each, output in (outputs | self._builder.build(self._layout, failed, {})).items():
            if isinstance(output, str):
                self._builder.marked[each.folder] = output
                for manifest in objects_built(output):
                    self._read_object(manifest, each, is_judged=each in judged)
            elif each in judged:
                unbuilt[each] = f"{each.name} does not build. Correct that first."
                message = f"Kustomize cannot build it{_cause(output)}. Run `kustomize build` on it to see more."
                self._inventory.unread.append(Unread(self._layout.shown(each.file), None, message))
        return unbuilt

    def hold(self, kustomization: Kustomization, why: str, built: set[Kustomization]) -> None:
        """With no build to go by, its files are judged as they are written, and none is edited."""
        sentence = f"It cannot be verified, since {why}"
        self._inventory.doubts += [Doubt(sentence, file) for file in kustomization.files]
        patches = [each if isinstance(each, str) else one.file for one in kustomization.family for each in one.patches]
        if any(isinstance(each, Source) and may_enforce(each.text) for each in map(self._layout.read, patches)):
            self._inventory.enforcing_paths |= kustomization.files
        for each, namespace in kustomization.placements():
            if each in built:
                continue
            if each.needs == "--enable-helm" and real_path(each.file) in self._layout.named:
                location = Location(self._layout.shown(each.file), 1)
                self._inventory.unjudged.append(unjudged_release(location, "The release in helmCharts"))
            for path, role in [(each.file, "other"), *each.references]:
                key = real_path(path), role, namespace
                if key[0] not in self._layout.named or key in self._held or role == "data":
                    continue
                self._held.add(key)
                if role == "resource":
                    read_file(self._inventory, self._layout.read(path), self._namespace, sentence, namespace)
                else:
                    name_limits_in(self._inventory, self._layout.read(path), causes.in_no_build(why))

    def _why_not_built(self, kustomization: Kustomization, is_judged: bool) -> str | None:
        if unread := next(filter(None, (each.unread for each in kustomization.family)), None):
            if is_judged:
                self._inventory.unread.append(unread)
            return f"{unread.file} could not be read. Correct that first."
        family = kustomization.family
        remote = next(filter(None, (each.remote for each in family)), None)
        if self._builder.command is None:
            why = "neither kustomize nor kubectl is on PATH. Install one."
        elif remote and not self._builder.options.may_fetch:
            why = f"{kustomization.name} would fetch {remote:.200}. Pass --fetch to allow that."
        elif needed := [
            each.needs for each in family if each.needs and each.needs not in self._builder.options.arguments
        ]:
            why = f"{kustomization.name} would run a plugin. Pass --kustomize-option={needed[0]} to allow that."
        elif any(each.has_absolute_path for each in family):
            why = f"{kustomization.name} names a file by its absolute path. Make that path relative."
        else:
            return None
        if is_judged:
            self.not_tried.append(why)
        return why

    def _read_object(self, manifest: YamlMapping, kustomization: Kustomization, *, is_judged: bool) -> None:
        layout, tracer, inventory = self._layout, self._tracer, self._inventory
        untraced = Site(Location(layout.shown(kustomization.file), 1))
        origin = tracer.origin_of(manifest) or untraced
        patches = tracer.patches_of(manifest, kustomization)
        files = [kustomization.file, origin.location.file, *(each.part.source.name for each in patches)]
        files += [path for each in kustomization.family for path, role in each.references if role == "other"]
        is_shown = is_judged and any(real_path(each) in layout.named for each in files)
        # What a replacement has written over is no longer the value that was marked.
        sites = {
            path: site if site.amount == str(found_at(manifest, path)) else untraced
            for path in resource_paths(manifest)
            if (site := tracer.site_of(manifest, path))
        }
        cause = cause_in(manifest)
        try:
            reading = read_object(without_marks(manifest), self._namespace)
        except YamlError as error:
            if has_variable(error, manifest):
                cause = causes.VARIABLES
            elif is_shown and not (origin.place and origin.place.part.source in tracer.encrypted):
                problem = f"As {kustomization.name} builds it: {error.problem}"
                note_unread(inventory, Unread(*origin.location, problem), str(manifest), self._namespace)
            reading = None
        workload = reading.value if reading and isinstance(reading.value, Workload) else None
        if reading is None or (workload and is_partial(workload.kind, workload.pod)):
            note_deployer(inventory, manifest, origin.location)
            note_other_policy(inventory, manifest, origin.location)
            # A generator's files are read where they are.
            is_generated = origin.place is None and manifest.get("kind") in ("ConfigMap", "Secret")
            if is_generated or not is_shown:
                return
            limits, title = list(limits_in(manifest)), title_of(manifest)
            for each in limits:
                location = (sites.get(each.path) or _site_in(origin, each)).location
                inventory.unjudged.append(each.unjudged(location, title, causes.INCOMPLETE if workload else cause))
            if not limits and is_release(manifest):
                inventory.unjudged.append(unjudged_release(origin.location, title))
            return
        unit = Unit("base" if kustomization in layout.bases else "overlay", kustomization.folder)
        item = Item(reading.value, identity_of(manifest), unit, origin.location, reading.template_path, origin.place)
        item.is_shown, item.patches = is_shown, patches
        if origin.place is None:
            item.left = _UNTRACED
        elif not tracer.encrypted.isdisjoint([origin.place.part.source, *(each.part.source for each in patches)]):
            item.left = ENCRYPTED
        if is_shown:
            for each in sidecar_limits(manifest, reading.template_path):
                inventory.unjudged.append(
                    each.unjudged(_site_in(origin, each).location, title_of(manifest), causes.SIDECAR)
                )
        if workload:
            _add_sites(item, workload, kustomization.name, sites)
        inventory.add(item, reading.pod_spec)


def _cause(error: ProgramError) -> str:
    found = _SAFE_CAUSES.search(str(error))
    return f": {found[0].replace('in File: ', 'there is a mistake in ')}" if found else ""


def _site_in(origin: Site, limit: Limit) -> Site:
    """Of a limit that takes no mark, such as one within a string."""
    if origin.place is not None:
        written = found_at(next(filter(None, parse(origin.place.part.text))), origin.place.path)
        for each in limits_in(written):
            if each[:2] == limit[:2]:
                return Site(each.location(*origin.place))
    return origin


def _add_sites(item: Item, workload: Workload, built_by: str, sites: dict[Any, Site]) -> None:
    lines, item.indexes = {}, {}
    for block in blocks_of(workload.pod.spec):
        for key in [(section, each) for section in ("requests", "limits") for each in COMPUTE_RESOURCES]:
            if (site := sites.get((*item.template_path, "spec", *block.path, "resources", *key))) is None:
                continue
            lines[block.name, *key] = site.location
            if site.patch in item.patches and site.patch is not None:
                if block.name and site.container_index is not None:
                    item.indexes[site.patch, block.name] = site.container_index
                if key == ("limits", CPU):
                    item.limit_patch = max(item.limit_patch or site.patch, site.patch, key=item.patches.index)
    file, line = item.location
    item.value = replace(workload, file=file, line=line, built_by=built_by, value_lines=lines)
