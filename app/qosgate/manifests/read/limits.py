"""Finds CPU limits where there is no pod to judge, as in Helm values or an operator's resource."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from qosgate.formats.spans import spans_of
from qosgate.kube.pod import LAST_APPLIED_ANNOTATION
from qosgate.manifests.read.causes import Cause, Kind
from qosgate.manifests.read.documents import Part, as_yaml, documents_in
from qosgate.manifests.read.sources import Location, Source
from qosgate.patching.documents import JsonPath, found_at

# As a key, as the name of a Helm parameter, or as the path of a JSON Patch.
_NAMES_A_LIMIT = re.compile(r"(?i)(?:[./]limits[./]cpu|(?:cpu|core)s?[-_]?limits?|limits?[-_]?cpus?)$")
_PRESET = "resourcesPreset"  # In Bitnami's charts. Each but "none" has a CPU limit.
_QUANTITY = re.compile(r"(?:[0-9]{1,12}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})m?")
_PLACEHOLDER = re.compile(r"\$[{(A-Z]|\{\{|^ENC\[")
# In a block, among other resources and a template's directives, or in braces.
_IN_TEMPLATE = re.compile(
    r"(?m)(?:^( *+)limits:.*+\n(?:(?:\1 | *+(?=[{#\r\n])).*+\n){0,20}?\1 ++"
    r"|limits: *+\{(?:[^{}]|\{\{[^{}]*+\}\}){0,200}?)"
    r"""cpu: *+["']?(?P<amount>[\w.]*+)"""
)
_DEEPEST_STRING = 3


@dataclass(frozen=True, slots=True)
class Unjudged:
    file: str
    line: int | None
    subject: str
    """The object and the field, which stay the same when lines move."""
    message: str
    kind: Kind


class Limit(NamedTuple):
    path: JsonPath
    amount: str
    """Empty where it is not written out."""
    inner_line: int = 0
    """Its line within the string that `path` leads to, if that holds YAML."""

    def location(self, part: Part, prefix: JsonPath = ()) -> Location:
        line = spans_of(as_yaml(part.text)).line_of((*prefix, *self.path))
        return Location(part.source.name, part.line + line - 1 + self.inner_line)

    def unjudged(self, location: Location, owner: str, cause: Cause) -> Unjudged:
        field = ".".join(map(str, self.path))[-200:]
        limit = f"the CPU limit of {self.amount}" if self.amount else "the CPU limit"
        subject = f"{owner} {field}".strip()
        return Unjudged(*location, subject, f"{limit}{owner and ' in '}{owner} is not judged: {cause.why}", cause.kind)


def limits_in(value: Any, path: JsonPath = (), depth: int = 0) -> Iterator[Limit]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from limits_in(item, (*path, index), depth)
    elif isinstance(value, dict):
        for key in _limit_keys(value, path):
            text = str(found_at(value, key))
            if _QUANTITY.fullmatch(text) or (isinstance(found_at(value, key), str) and _PLACEHOLDER.search(text)):
                yield Limit((*path, *key), text if _QUANTITY.fullmatch(text) else "")
        if isinstance(preset := value.get(_PRESET), str) and preset not in ("", "none") and not value.get("resources"):
            yield Limit((*path, _PRESET), "")
        for name, item in value.items():
            yield from limits_in(item, (*path, name), depth)
    elif isinstance(value, str) and depth < _DEEPEST_STRING and ":" in value and may_have_limit(value):
        for part, document in documents_in(Source("", value)):
            if isinstance(document, str):
                continue
            for each in limits_in(document, (), depth + 1):
                yield Limit(path, each.amount, each.location(part).line or 0 if "\n" in value.strip() else 0)


def may_have_limit(text: str) -> bool:
    """A quick look, since most texts have none."""
    lower = text.lower()
    return ("limit" in lower and ("cpu" in lower or "core" in lower)) or _PRESET in text


def limits_in_template(text: str) -> Iterator[tuple[Limit, int]]:
    """With their lines. Until it is rendered, a template is no YAML."""
    line, counted = 1, 0
    for each in _IN_TEMPLATE.finditer(text):
        line, counted = line + text.count("\n", counted, each.end()), each.end()
        yield Limit(("limits", "cpu"), each["amount"] if _QUANTITY.fullmatch(each["amount"]) else ""), line


def sidecar_limits(manifest: Any, template_path: JsonPath) -> Iterator[Limit]:
    """Those that a pod's or a namespace's annotations ask an injector for."""
    at = *template_path, "metadata", "annotations"
    annotations = found_at(manifest, at)
    if isinstance(annotations, dict):
        yield from limits_in({key: value for key, value in annotations.items() if key != LAST_APPLIED_ANNOTATION}, at)


def _limit_keys(mapping: dict[str, Any], path: JsonPath) -> Iterator[JsonPath]:
    # Those right under an object's spec cap a pool of nodes.
    if "limits" in mapping and (path[-1:] != ("spec",) or "requests" in mapping):
        yield "limits", "cpu"
    if "limit" in mapping:
        yield "limit", "cpu"
    if "cpu" in mapping:
        yield from (("cpu", "limit"), ("cpu", "limits"))
    if "value" in mapping:
        name = str(mapping.get("name") or mapping.get("path"))
        if _NAMES_A_LIMIT.search(name):
            yield ("value",)
        elif name.endswith("/limits"):
            yield "value", "cpu"
    yield from ((key,) for key in mapping if _NAMES_A_LIMIT.search(key))
