"""A source's text with its workloads' decisions written into it, checked by parsing the result."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

import yaml

from qosgate.formats.yaml import load_yaml
from qosgate.kube.workloads import WORKLOAD_KINDS
from qosgate.manifests.documents import as_yaml
from qosgate.manifests.inventory import Place
from qosgate.manifests.sources import Source
from qosgate.manifests.splicing import Splice, Splicer, spliced
from qosgate.patching.documents import Edit, apply_edits, value_at
from qosgate.patching.edits import pod_edits
from qosgate.preview.workload import Preview

_SHARED = "A YAML anchor shares this part with others that must not change. Write it out in each place."
_UNSURE = "The edit cannot be made in this YAML without changing something else. Make it by hand."
_PARTIAL = "A container has no image, so this may be a patch whose base sets more. Fix the complete manifest."


class Fixed(NamedTuple):
    text: str
    left: list[tuple[Preview, str]]
    """The workloads that were not edited, and why."""


class _Job(NamedTuple):
    preview: Preview
    edits: list[Edit]
    """With paths from the document's root."""


def fix_source(source: Source, workloads: Sequence[tuple[Preview, Place]]) -> Fixed:
    splices, left = [], []
    for (start, end), group in groupby(workloads, key=lambda pair: (pair[1].start, pair[1].end)):
        jobs = []
        for preview, place in group:
            if not preview.decision.changes:
                continue
            if any(block.container and not block.container.image for block in preview.decision.after):
                left.append((preview, _PARTIAL))
                continue
            template = (*place.path, *WORKLOAD_KINDS[preview.workload.kind].template_path)
            edits = pod_edits(preview.workload.pod, preview.decision.changes)
            jobs.append(_Job(preview, [(op, (*template, *path), value) for op, path, value in edits]))
        if jobs:
            fixed = _fix_document(source.text[start:end], jobs)
            splices.append(Splice(start, end, fixed.text))
            left += fixed.left
    return Fixed(spliced(source.text, splices), left)


def _fix_document(text: str, jobs: list[_Job]) -> Fixed:
    if (result := _try_edits(text, jobs)) is not None:
        return Fixed(result, [])
    root = Splicer(text).root
    apart, left = [], []
    for job in jobs:
        entries = [entry for _, path, _ in job.edits for entry in root.entries_along(path[:-1])]
        if any(entry.parent.is_shared or entry.value.target.is_shared for entry in entries):
            left.append((job.preview, _SHARED))
        else:
            apart.append(job)
    if left and (result := _try_edits(text, apart)) is not None:
        return Fixed(result, left)
    return Fixed(text, left + [(job.preview, _UNSURE) for job in apart])


def _try_edits(text: str, jobs: list[_Job]) -> str | None:
    """The edited text, if it parses to exactly what was decided."""
    expected = _parsed(text)
    edits = [_with_metadata(expected[0], edit) for job in jobs for edit in job.edits]
    try:
        apply_edits(expected[0], edits)
        for batch in _rounds(edits):
            splicer = Splicer(text)
            text = spliced(text, [splice for edit in batch for splice in splicer.splices(edit)])
        return text if _without_empty_limits(_parsed(text)) == _without_empty_limits(expected) else None
    except (yaml.YAMLError, ValueError, LookupError):
        return None  # An edit through an anchor has pulled the ground from under a later one.


def _with_metadata(document: Any, edit: Edit) -> Edit:
    """A Job's template often has no metadata to put annotations in."""
    op, path, value = edit
    if path[-2:] == ("metadata", "annotations") and not value_at(document, path[:-2]).get("metadata"):
        return op, path[:-1], {"annotations": value}
    return edit


def _rounds(edits: list[Edit]) -> list[list[Edit]]:
    """One edit for each container or pod in a round: splices never overlap, and a long list is seldom parsed."""
    rounds: list[list[Edit]] = []
    for part in ("resources", "env", "volumeMounts", "volumes", "metadata"):
        by_container = defaultdict(list)
        for edit in edits:
            if part in edit[1]:
                by_container[edit[1][: edit[1].index(part)]].append(edit)
        rounds += [list(filter(None, batch)) for batch in zip_longest(*by_container.values())]
    return rounds


def _parsed(text: str) -> Any:
    """Through JSON, so that values that were one through an alias are separate."""
    return json.loads(json.dumps(load_yaml(as_yaml(text))))


def _without_empty_limits(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empty_limits(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_empty_limits(item) for key, item in value.items() if item or key != "limits"}
    return value
