"""Makes edits in a document's text, and checks the result by parsing it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, Protocol

import yaml

from qosgate.manifests.edit.splices import Splice, Splicer, spliced
from qosgate.manifests.read.documents import Part, parse
from qosgate.manifests.read.sources import Source
from qosgate.patching.documents import Edit, JsonPath, apply_edits

_PARTS_OF_A_POD = ("resources", "env", "volumeMounts", "volumes", "metadata")


class Rewrite(Protocol):
    """What is to become of one object."""

    @property
    def fits_any_patch(self) -> bool:
        """Otherwise it belongs where the CPU limit is written."""

    def edits(self, manifest: Any, *, is_deployed: bool) -> list[Edit]:
        """`is_deployed` is false for the manifest that a kustomization starts from."""


def rooted(path: JsonPath, edits: Iterable[Edit]) -> list[Edit]:
    return [(op, (*path, *inner), value) for op, inner, value in edits]


def value_of(text: str) -> Any:
    return next((each for each in parse(text) if each is not None), None)


def with_edits(manifest: Any, edits: Iterable[Edit]) -> Any:
    """A copy, through JSON, so that values that were one through an alias are separate."""
    result = json.loads(json.dumps(manifest))
    apply_edits(result, edits)
    return result


def edited(text: str, edits: Sequence[Edit], *, keeps_empty_limits: bool = False) -> str | None:
    """None unless it parses to exactly what the edits ask for."""
    try:
        expected = with_edits(value_of(text), edits)
        for batch in _rounds(edits):
            splicer = Splicer(text, keeps_empty_limits=keeps_empty_limits)
            text = spliced(text, [splice for edit in batch for splice in splicer.splices(edit)])
        return text if _without_empty_limits(value_of(text)) == _without_empty_limits(expected) else None
    except (yaml.YAMLError, ValueError, LookupError, TypeError):
        return None  # An edit through an anchor has pulled the ground from under a later one.


def texts_with(drafts: Mapping[Part, str]) -> dict[Source, str]:
    splices = defaultdict(list)
    for part, text in drafts.items():
        splices[part.source].append(Splice(part.start, part.end, part.written(text)))
    return {source: spliced(source.text, each) for source, each in splices.items()}


def _rounds(edits: Sequence[Edit]) -> list[list[Edit]]:
    """One edit for each container or pod in a round: splices never overlap, and a long list is seldom parsed."""
    by_part: dict[str, dict[JsonPath, list[Edit]]] = {part: defaultdict(list) for part in (*_PARTS_OF_A_POD, "")}
    for edit in edits:
        part = next((each for each in _PARTS_OF_A_POD if each in edit[1]), "")
        by_part[part][edit[1][: edit[1].index(part)] if part else ()].append(edit)
    return [list(filter(None, batch)) for owners in by_part.values() for batch in zip_longest(*owners.values())]


def _without_empty_limits(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empty_limits(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_empty_limits(item) for key, item in value.items() if item or key != "limits"}
    return value
