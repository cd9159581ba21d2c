"""Judges a Helm chart by what `helm template` makes of it."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from qosgate.formats.yaml import YamlError
from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import parse_quantity
from qosgate.kube.workloads import Workload
from qosgate.manifests.read import causes
from qosgate.manifests.read.documents import documents_in
from qosgate.manifests.read.files import name_limits_in
from qosgate.manifests.read.items import Inventory, Item, Unit, doubt_about
from qosgate.manifests.read.limits import Limit, limits_in, limits_in_template, sidecar_limits
from qosgate.manifests.read.objects import identity_of, objects_in, read_object, title_of
from qosgate.manifests.read.other_policies import note_other_policy
from qosgate.manifests.read.programs import ProgramError, output_of
from qosgate.manifests.read.releases import cause_in, is_release, unjudged_release
from qosgate.manifests.read.sources import Location, Reader, Source, real_path

_TEMPLATE = re.compile(r"^# Source: [^/\n]*/(.*)$", re.MULTILINE)
_LEFT = (
    "It is rendered by Helm, and values cannot carry the pin. Leave it to the webhook, or run fix as a post-renderer."
)
_SKIP_SCHEMA = "--skip-schema-validation"


def chart_of(file: str) -> str | None:
    """The folder of the outermost chart that the file is part of."""
    chart, path = None, Path(os.path.abspath(file))
    for child in (path, *path.parents):
        is_beside = child == path and child.name.lower().startswith(("chart.", "values"))
        if (is_beside or child.name in ("templates", "charts", "crds", "ci")) and _is_chart(child.parent):
            chart = child.parent
    if chart is None:
        return None
    return str(chart) if os.path.isabs(file) else os.path.relpath(chart)


@cache
def _is_chart(folder: Path) -> bool:
    return (folder / "Chart.yaml").is_file()


def read_chart(
    inventory: Inventory, reader: Reader, chart: str, files: Sequence[str], values: Sequence[str], namespace: str
) -> None:
    """`files` are those of it that the user has named, and `values` the files to render it with."""
    used = [os.path.normpath(os.path.join(chart, "values.yaml")), *values]
    others = [each for each in files if {"templates", "crds"}.isdisjoint(_inside(each, chart))]
    try:
        rendered = _render(chart, values, namespace)
    except ProgramError as error:
        inventory.notes.append(f"The chart {chart} is not judged, since Helm could not render it: {error}.")
        named = len(inventory.unjudged)
        for file in (*others, *values):
            name_limits_in(inventory, reader.read(file), causes.UNRENDERED)
        for template in filter(Path.is_file, sorted(Path(chart).glob("**/templates/**/*"))):
            text = source.text if isinstance(source := reader.read(str(template)), Source) else ""
            inventory.doubts += filter(None, [doubt_about(str(template), real_path(chart), text, namespace)])
            for each, line in limits_in_template(text):
                inventory.unjudged.append(each.unjudged(Location(str(template), line), "", causes.UNRENDERED))
        if len(inventory.unjudged) == named:
            location = Location(os.path.normpath(os.path.join(chart, "Chart.yaml")), 1)
            inventory.unjudged.append(unjudged_release(location, "The release"))
        return
    limits, first = _limits_in_values(reader, used), len(inventory.items)
    by_amount = Counter(_amount(each) for each, _ in limits)
    lines = {amount: location for each, location in limits if (amount := _amount(each)) and by_amount[amount] == 1}
    _read_rendered(inventory, rendered, chart, lines, namespace)
    workloads = [each.value for each in inventory.items[first:] if isinstance(each.value, Workload)]
    seen = {block.limits.get(CPU) for each in workloads for block in blocks_of(each.pod.spec)} - {None}
    own = {real_path(each) for each in used}
    for each, location in limits:
        if _amount(each) not in seen and (
            location.file not in values or real_path(location.file) in map(real_path, files)
        ):
            inventory.unjudged.append(each.unjudged(location, "", causes.UNUSED_VALUE))
    for file in others:
        is_subcharts_own = _inside(file, chart)[0] == "charts" and os.path.basename(file) == "values.yaml"
        if real_path(file) not in own and not is_subcharts_own:
            name_limits_in(inventory, reader.read(file), causes.OTHER_VALUES)


def _inside(file: str, chart: str) -> tuple[str, ...]:
    return Path(os.path.relpath(file, chart)).parts


def _render(chart: str, values: Sequence[str], namespace: str) -> str:
    if (helm := shutil.which("helm")) is None:
        raise ProgramError("there is no helm on PATH")
    release = re.sub(r"[^a-z0-9]+", "-", os.path.basename(os.path.abspath(chart)).lower())[:40].strip("-") or "release"
    options = [f"--namespace={namespace}", "--skip-tests", *(f"--values={os.path.abspath(each)}" for each in values)]
    # A schema can refer to others on the web.
    options += [_SKIP_SCHEMA] if any(Path(chart).rglob("values.schema.json")) else []
    try:
        return output_of([helm, "template", release, os.path.abspath(chart), *options])
    except ProgramError as error:
        if f"unknown flag: {_SKIP_SCHEMA}" in str(error):
            raise ProgramError("a chart with a values.schema.json takes Helm 3.16 or later") from None
        raise


def _limits_in_values(reader: Reader, files: Sequence[str]) -> list[tuple[Limit, Location]]:
    """Without those that a later file overrides."""
    by_path: dict[object, tuple[Limit, Location]] = {}
    for source in map(reader.read, files):
        for part, value in documents_in(source):
            by_path |= {each.path: (each, each.location(part)) for each in limits_in(value)}
    return list(by_path.values())


def _amount(limit: Limit) -> int | None:
    return parse_quantity(limit.amount) if limit.amount else None


def _read_rendered(inventory: Inventory, text: str, chart: str, lines: dict[int, Location], namespace: str) -> None:
    """`lines` are where the values have a limit, by its amount, if only one of them has that amount."""
    location = Location(os.path.normpath(os.path.join(chart, "Chart.yaml")), 1)
    for part, document in documents_in(Source(chart, text)):
        if (named := _TEMPLATE.search(part.text)) and os.path.isfile(template := os.path.join(chart, named[1])):
            location = Location(os.path.normpath(template), 1)
        for _, manifest in objects_in(document):
            try:
                reading = read_object(manifest, namespace)
            except YamlError as error:
                inventory.notes.append(f"What {location.file} renders is not judged. {error.problem}")
                reading = None
            if reading is None:
                title = title_of(manifest)
                found = [each.unjudged(location, title, cause_in(manifest)) for each in limits_in(manifest)]
                if not found and is_release(manifest):
                    found = [unjudged_release(location, title)]
                inventory.unjudged += found
                note_other_policy(inventory, manifest, location)
                continue
            for limit in sidecar_limits(manifest, reading.template_path):
                inventory.unjudged.append(limit.unjudged(location, title_of(manifest), causes.SIDECAR))
            value = reading.value
            if isinstance(value, Workload):
                limits = {block.name: block.limits.get(CPU) for block in blocks_of(value.pod.spec)}
                own = {(name, "limits", CPU): lines[each] for name, each in limits.items() if each and each in lines}
                value = replace(value, file=location.file, line=location.line, built_by=chart, value_lines=own)
            inventory.items.append(Item(value, identity_of(manifest), Unit("chart", chart), location, left=_LEFT))
